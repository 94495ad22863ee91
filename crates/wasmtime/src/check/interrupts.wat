;; No function here ever returns.
(module
  (import "host" "started" (func $started))
  (memory (export "memory") 1)
  (global $g (export "global") (mut i32) (i32.const 0))

  (func (export "empty") (result i32)
    (call $started)
    (loop $again (br $again))
    (i32.const 0))

  (func (export "waits-for-nothing") (result i32)
    (call $started)
    (loop $again (br_if $again (i32.eqz (i32.load (i32.const 8)))))
    (i32.const 0))

  (func (export "counts") (result i32)
    (call $started)
    (loop $again
      (i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (i32.const 1)))
      (global.set $g (i32.add (global.get $g) (i32.load (i32.const 8))))
      (br $again))
    (i32.const 0))

  (func (export "overwrites-afterwards") (result i32)
    (local $i i32)
    (call $started)
    (global.set $g (i32.const 1))
    (loop $again (br_if $again (local.tee $i (i32.or (i32.add (local.get $i) (i32.const 2)) (i32.const 1)))))
    (global.set $g (i32.const 2))
    (i32.const 0))

  (func (export "nested") (result i32)
    (call $started)
    (loop $outer
      (i32.store (i32.const 8) (i32.const 0))
      (loop $inner
        (i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (i32.const 1)))
        (br_if $inner (i32.lt_u (i32.load (i32.const 8)) (i32.const 100))))
      (global.set $g (i32.add (global.get $g) (i32.const 1)))
      (br $outer))
    (i32.const 0))

  (func $again (result i32)
    (global.set $g (i32.add (global.get $g) (i32.const 1)))
    (return_call $again))
  (func (export "tail-calls") (result i32)
    (call $started)
    (return_call $again)))
