//! Evaluates a model's right-hand side and its gradient, once for each round.

use diffsl::{Compiler, CraneliftJitModule};

pub fn compile(path: &str) -> impl FnMut(u64) -> String {
    let source = &std::fs::read_to_string(path).unwrap();
    let model = Compiler::<CraneliftJitModule, f64>::from_discrete_str(source, Default::default());
    let model = model.unwrap();
    move |rounds| {
        let (states, inputs, ..) = model.get_dims();
        let (mut data, mut data_change) = (model.get_new_data(), model.get_new_data());
        model.set_inputs(&vec![0.5; inputs], &mut data, 0);
        let state: Vec<f64> = (1..=states).map(|at| (at as f64).sqrt()).collect();
        let (mut slope, mut gradient) = (vec![0.0; states], vec![0.0; states]);
        for _ in 0..rounds {
            model.rhs(0.0, &state, &mut data, &mut slope);
            model.rhs_grad(0.0, &state, &state, &data, &mut data_change, &slope, &mut gradient);
        }
        format!("{slope:?} {gradient:?}")
    }
}
