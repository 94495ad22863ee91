//! Calls a script's `main` with the number of rounds.

use roto::Runtime;

pub fn compile(path: &str) -> Box<dyn FnMut(u64) -> String> {
    let mut package = Runtime::new().compile(path).unwrap();
    if let Ok(main) = package.get_function::<fn(u64) -> u64>("main") {
        return Box::new(move |rounds| main.call(rounds).to_string());
    }
    let main = package.get_function::<fn(u64) -> f64>("main").unwrap();
    Box::new(move |rounds| main.call(rounds).to_string())
}
