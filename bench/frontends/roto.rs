//! Calls a script's `main` with the number of rounds.

use roto::{FileTree, Runtime};

pub fn compile(source: &[u8]) -> Box<dyn FnMut(u64) -> String> {
    let source = str::from_utf8(source).unwrap();
    let mut package = FileTree::test_file("program", source, 0).compile(&Runtime::new()).unwrap();
    if let Ok(main) = package.get_function::<fn(u64) -> u64>("main") {
        return Box::new(move |rounds| main.call(rounds).to_string());
    }
    let main = package.get_function::<fn(u64) -> f64>("main").unwrap();
    Box::new(move |rounds| main.call(rounds).to_string())
}
