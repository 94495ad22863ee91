;; The flag is the word at address 8.
(module
  (import "host" "started" (func $started))
  (import "host" "memory" (memory 1 2 shared))

  (func (export "grow-and-set-flag") (result i32)
    (memory.grow (i32.const 1))
    (i32.store (i32.const 65536) (i32.const 1))
    (i32.atomic.store (i32.const 8) (i32.const 1)))

  (func (export "for-flag") (result i32)
    (call $started)
    (loop $again (br_if $again (i32.eqz (i32.load (i32.const 8)))))
    (i32.const 1))

  (func (export "for-flag-read-before") (result i32)
    (local $first i32)
    (call $started)
    (local.set $first (i32.load (i32.const 8)))
    (if (i32.eqz (local.get $first))
      (then (loop $again (br_if $again (i32.eq (i32.load (i32.const 8)) (local.get $first))))))
    (i32.load (i32.const 8)))

  ;; The first load reads the length too, if bounds checks are explicit.
  (func (export "for-flag-then-read-new-page") (result i32)
    (local $address i32)
    (call $started)
    (local.set $address (i32.load (i32.load (i32.const 16))))
    (loop $again (br_if $again (i32.eqz (i32.load (i32.const 8)))))
    (i32.load offset=65536 (local.get $address))))
