//! Shapes whose locals are live into exception handlers.

use super::locals::{Locals, loaded, zero};
use super::{Body, X, scatter};
use cranelift_codegen::ir::{Block, Value};

/// Calls with `handlers` as the exception table, and gives the result.
fn try_call(body: &mut Body, argument: impl std::fmt::Display, handlers: &str) -> Value {
    let (next, result) = (body.block(), body.fresh());
    body.inst(format!("try_call fn0({argument}), sig0, {next}(ret0), [{handlers}]"));
    body.enter_with(next, result);
    result
}

/// Calls that each take one local and set another.
fn calls(body: &mut Body, locals: &Locals, count: usize, handlers: &str) {
    for step in 0..count {
        let argument = locals.get(body, scatter(2 * step));
        let result = try_call(body, argument, handlers);
        locals.set(body, scatter(2 * step + 1), result);
    }
}

/// Enters a handler, and gives the exception.
fn catch(body: &mut Body, handler: Block) -> Value {
    let exception = body.fresh();
    body.enter_with(handler, exception);
    exception
}

/// Calls that share one handler, which reads 30 locals.
pub fn one_handler(body: &mut Body, count: usize) {
    body.declare_callee();
    let (locals, handler, exit) = (Locals::new(body, 30, loaded), body.block(), body.block());
    calls(body, &locals, count, &format!("default: {handler}(exn0)"));
    body.jump(exit);
    catch(body, handler);
    body.jump(exit);
    body.enter(exit);
    locals.read_all(body);
}

/// Calls that share 16 handlers, with 40 locals.
pub fn many_handlers(body: &mut Body, count: usize) {
    body.declare_callee();
    let (locals, exit) = (Locals::new(body, 40, loaded), body.block());
    let handlers = [(); 16].map(|()| body.block());
    let table = handlers.iter().enumerate().map(|(tag, block)| format!("tag{tag}: {block}(exn0)"));
    calls(body, &locals, count, &table.collect::<Vec<_>>().join(", "));
    body.jump(exit);
    for (index, handler) in handlers.into_iter().enumerate() {
        let exception = catch(body, handler);
        locals.set(body, scatter(index), exception);
        body.jump(exit);
    }
    body.enter(exit);
    locals.read_all(body);
}

/// Calls that each have a landing pad of their own, which all go on to read 30 locals.
pub fn landing_pads(body: &mut Body, count: usize) {
    body.declare_callee();
    let (locals, exit) = (Locals::new(body, 30, loaded), body.block());
    let pads: Vec<_> = (0..count).map(|_| body.block()).collect();
    for (step, pad) in pads.iter().enumerate() {
        let argument = locals.get(body, scatter(2 * step));
        let result = try_call(body, argument, &format!("default: {pad}(exn0)"));
        locals.set(body, scatter(2 * step + 1), result);
    }
    body.jump(exit);
    for pad in pads {
        catch(body, pad);
        body.jump(exit);
    }
    body.enter(exit);
    locals.read_all(body);
}

/// Each call makes an object, and unwinds into a chain that destroys those made before it.
pub fn cleanup_chain(body: &mut Body, count: usize) {
    body.declare_callee();
    let objects = Locals::new(body, count, zero);
    let pads: Vec<_> = (0..count).map(|_| body.block()).collect();
    for (step, pad) in pads.iter().enumerate() {
        let object = try_call(body, X, &format!("default: {pad}(exn0)"));
        objects.set(body, step, object);
    }
    for (step, pad) in pads.into_iter().enumerate().rev() {
        let (object, rung) = (objects.get(body, step), body.block());
        body.value(format!("call fn0({object})"));
        body.jump(rung);
        catch(body, pad);
        body.jump(rung);
        body.enter(rung);
    }
}
