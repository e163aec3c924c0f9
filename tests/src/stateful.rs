//! Small programs that carry something from one execution to the next, over four floats.

use rushlight_compiler::{DType, MethodBuilder, ProgramBuilder, Tensor, ValueId};

fn vector() -> Tensor {
    Tensor::new(DType::F32, &[4])
}

fn add(method: &mut MethodBuilder, a: ValueId, b: ValueId) -> ValueId {
    method.compute("aten::add.out", &[&a, &b, &1], vector())
}

fn negate(method: &mut MethodBuilder, x: ValueId) -> ValueId {
    method.compute("aten::neg.out", &[&x], vector())
}

/// A program whose method `write` fills. It needs the interpreter if it `has_jump`.
fn program(has_jump: bool, write: impl FnOnce(&mut MethodBuilder)) -> ProgramBuilder {
    let mut program = ProgramBuilder::new();
    let method = program.method("forward");
    if has_jump {
        method.jump_unless(true, 0);
    }
    write(method);
    program
}

/// Keeps `a += x` and then `b += a` as its state, and gives `-b`. It starts with two steps that write no state.
pub fn two_totals(has_jump: bool) -> ProgramBuilder {
    program(has_jump, |method| {
        let input = method.input(vector());
        let negated = negate(method, input);
        let mut addend = negate(method, negated);
        for _ in 0..2 {
            let total = method.tensor(vector());
            addend = add(method, total, addend);
            method.call_exactly("aten::copy_", &[&total, &addend, &false, &total]);
        }
        let output = negate(method, addend);
        method.output(output);
    })
}

/// Takes `x` and `total`, and gives `-total` and `total + x`, which the caller carries to its next input.
pub fn carried_total(has_jump: bool) -> ProgramBuilder {
    program(has_jump, |method| {
        let [x, total] = [(); 2].map(|()| method.input(vector()));
        let (sum, negated) = (add(method, x, total), negate(method, total));
        method.output(negated);
        method.output(sum);
    })
}
