;; Each function keeps references, and fields that it has read, across allocations and collections.
(module
  (import "host" "collect" (func $collect))
  (type $node (struct
    (field $value (mut i32)) (field $left (mut (ref null $node))) (field $right (mut (ref null $node)))))
  (type $nodes (array (mut (ref null $node))))
  (type $words (array (mut i32)))
  (tag $carries (param (ref $node)))
  (global $root (mut (ref null $node)) (ref.null $node))
  (table $kept 16 (ref null $node))

  (func $mix (param $hash i32) (param $value i32) (result i32)
    (i32.add (i32.mul (local.get $hash) (i32.const 31)) (local.get $value)))

  (func $leaf (param $value i32) (result (ref $node))
    (struct.new $node (local.get $value) (ref.null $node) (ref.null $node)))

  (func $tree (param $depth i32) (param $value i32) (result (ref $node))
    (if (i32.eqz (local.get $depth)) (then (return_call $leaf (local.get $value))))
    (local.set $depth (i32.sub (local.get $depth) (i32.const 1)))
    (struct.new $node (local.get $value)
      (call $tree (local.get $depth) (i32.shl (local.get $value) (i32.const 1)))
      (call $tree (local.get $depth) (i32.add (local.get $value) (i32.const 7)))))

  (func $hash (param $node (ref null $node)) (result i32)
    (if (ref.is_null (local.get $node)) (then (return (i32.const 1))))
    (call $mix
      (call $mix
        (call $hash (struct.get $node $left (local.get $node)))
        (struct.get $node $value (local.get $node)))
      (call $hash (struct.get $node $right (local.get $node)))))

  (func (export "trees") (result i32)
    (local $old (ref $node)) (local $i i32) (local $sum i32)
    (local.set $old (call $tree (i32.const 8) (i32.const 1)))
    (loop $next
      (local.set $sum (call $mix (local.get $sum) (call $hash (call $tree (i32.const 9) (local.get $i)))))
      (struct.set $node $value (struct.get $node $left (local.get $old)) (local.get $sum))
      (if (i32.eqz (i32.and (local.get $i) (i32.const 15))) (then (call $collect)))
      (local.set $sum (i32.add (local.get $sum)
        (struct.get $node $value (struct.get $node $left (local.get $old)))))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 100))))
    (call $mix (local.get $sum) (call $hash (local.get $old))))

  ;; Allocates in line, so that the heap's bump pointer and the counts are in memssa's sight.
  (func (export "ring") (result i32)
    (local $ring (ref $nodes)) (local $new (ref $node)) (local $old (ref null $node))
    (local $i i32) (local $at i32) (local $sum i32)
    (local.set $ring (array.new $nodes (call $leaf (i32.const 5)) (i32.const 64)))
    (loop $next
      (local.set $at (i32.and (i32.mul (local.get $i) (i32.const 11)) (i32.const 63)))
      (local.set $old (array.get $nodes (local.get $ring) (local.get $at)))
      (local.set $new
        (struct.new $node (struct.get $node $value (local.get $old)) (local.get $old)
          (struct.new $node (local.get $i) (ref.null $node) (ref.null $node))))
      (struct.set $node $left (local.get $old) (ref.null $node))
      (struct.set $node $value (struct.get $node $left (local.get $new)) (local.get $i))
      (struct.set $node $value (local.get $new)
        (i32.add (struct.get $node $value (local.get $new)) (struct.get $node $value (local.get $old))))
      (array.set $nodes (local.get $ring) (local.get $at) (local.get $new))
      (if (i32.eqz (i32.and (local.get $i) (i32.const 4095))) (then (call $collect)))
      (local.set $sum (i32.add (i32.rotl (local.get $sum) (i32.const 3))
        (i32.xor
          (struct.get $node $value (array.get $nodes (local.get $ring) (local.get $at)))
          (struct.get $node $value (struct.get $node $right (local.get $new))))))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 100000))))
    (local.get $sum))

  ;; Ever longer arrays make the heap grow.
  (func (export "arrays") (result i32)
    (local $old (ref $words)) (local $new (ref $words)) (local $i i32)
    (local.set $old (array.new $words (i32.const 3) (i32.const 1)))
    (loop $next
      (local.set $new (array.new $words (array.get $words (local.get $old) (i32.const 0))
        (i32.add (array.len (local.get $old)) (i32.const 9))))
      (array.copy $words $words (local.get $new) (i32.const 1)
        (local.get $old) (i32.const 0) (array.len (local.get $old)))
      (array.set $words (local.get $new) (i32.const 0)
        (i32.add (i32.mul (array.get $words (local.get $old) (i32.const 0)) (i32.const 5))
          (array.get $words (local.get $new) (i32.shr_u (local.get $i) (i32.const 1)))))
      (local.set $old (local.get $new))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 600))))
    (array.get $words (local.get $old) (i32.const 0)))

  (func $collect-and-throw (param $i i32)
    (local $node (ref $node))
    (local.set $node (call $tree (i32.const 2) (local.get $i)))
    (if (i32.eqz (i32.and (local.get $i) (i32.const 63))) (then (call $collect)))
    (throw $carries (local.get $node)))

  (func (export "roots-and-exceptions") (result i32)
    (local $mine (ref $node)) (local $i i32) (local $sum i32)
    (loop $next
      (local.set $mine (call $leaf (local.get $i)))
      (global.set $root (local.get $mine))
      (table.set $kept (i32.and (local.get $i) (i32.const 15))
        (block $caught (result (ref $node))
          (try_table (catch $carries $caught) (call $collect-and-throw (local.get $i)))
          unreachable))
      (struct.set $node $value (global.get $root) (i32.xor (local.get $sum) (local.get $i)))
      (local.set $sum (call $mix (struct.get $node $value (local.get $mine))
        (call $hash (table.get $kept (i32.and (local.get $sum) (i32.const 15))))))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 2000))))
    (local.get $sum)))
