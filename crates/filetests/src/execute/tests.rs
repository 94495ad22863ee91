//! The comparison must notice each way in which a wrong optimiser could change a function.

use super::*;
use memssa_clif::Target;

const RIGHT: &str = "
    function %f(i64, i64, i32) -> i32 system_v {
        ss0 = explicit_slot 8
        fn0 = %peek(i64, i64) -> i64 system_v
    block0(v0: i64, v1: i64, v2: i32):
        v3 = stack_addr.i64 ss0
        v4 = iconst.i64 4
        store notrap v2, v3
        store notrap v2, v0+64
        v5 = call fn0(v3, v4)
        store notrap v4, v0+64
        store notrap v2, v0
        trapz v2, user1
        store notrap v4, v1
        v6 = load.i32 notrap v0
        return v6
    }";

fn complaint(from: &str, to: &str) -> Option<String> {
    let isa = Target::host().isa().unwrap();
    let files = [RIGHT, &RIGHT.replace(from, to)].map(|text| ClifFile::parse("f", text).unwrap());
    let versions = [(&files[0], &*isa), (&files[1], &*isa)];
    let mut executable = Executable::with_versions(&versions, Duration::from_secs(10)).unwrap();
    let signature = &files[0].functions[0].func.signature;
    let (version, cause) =
        compare_on_arguments(&mut executable, 0, signature, "ptr ptr any").err()?;
    assert_eq!(version, 1, "{cause}");
    Some(cause)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "executing code needs Linux")]
fn each_kind_of_difference_is_found() {
    assert_eq!(complaint("explicit_slot 8", "explicit_slot 64"), None);
    for (from, to, expected) in [
        ("return v6", "return v2", "it returned"),
        ("user1", "user2", "it trapped with user2, but as written it trapped with user1"),
        ("store notrap v2, v0+64", "", "at call 1, %peek(a stack address, 4), byte"),
        ("store notrap v2, v3", "store notrap v4, v3", "of a range that it was given"),
        ("store notrap v4, v0+64", "", "at the end, byte"),
        ("v5 = call fn0(v3, v4)", "", "it makes 0 calls, not 1"),
        ("call fn0(v3, v4)", "call fn0(v0, v4)", "call 1 is %peek(heap+"),
    ] {
        let cause = complaint(from, to).unwrap_or_else(|| panic!("`{from}` to `{to}` passed"));
        assert!(cause.contains(expected), "{cause}");
    }
}
