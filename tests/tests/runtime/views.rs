//! Views that ExecuTorch declares row-major, though their base is not.

use rushlight::{Isa, Loader, Program, TensorRef};
use rushlight_compiler::{Goal, Optimizer, repair};

use crate::*;

const ROWS: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
const COLUMNS: [f32; 6] = [1.0, 4.0, 2.0, 5.0, 3.0, 6.0];

fn by_columns() -> Tensor {
    floats(&[2, 3]).dim_order(&[1, 0])
}

fn exported(write: impl FnOnce(&mut MethodBuilder)) -> AlignedBytes {
    let mut program = ProgramBuilder::new();
    program.as_exported();
    write(program.method("forward"));
    program.build()
}

/// The first output, for `ROWS` as a `[2, 3]` input.
fn run(bytes: &[u8]) -> Result<Vec<f32>> {
    with_instance(bytes, |model| {
        let mut forward = model.method("forward")?;
        forward.set_value(0, TensorRef::new(&ROWS, &[2, 3])?.into())?;
        Ok(forward.execute()?.get(0)?.to_vec())
    })
}

fn copy(method: &mut MethodBuilder, x: ValueId, out: Tensor) -> ValueId {
    method.compute("aten::relu.out", &[&x], out)
}

/// The device refuses `bytes` and names the cure, and each cure gives `ROWS`.
fn assert_is_repaired(bytes: &AlignedBytes) {
    let error = refusal(bytes);
    assert_eq!(error.kind(), ErrorKind::WrongView);
    assert!(error.to_string().contains("rushlight optimize"));
    let repaired = repair(bytes, None).unwrap().unwrap();
    assert_eq!(run(&repaired), Ok(ROWS.to_vec()));
    assert!(repair(&repaired, None).unwrap().is_none());
    for goal in [Goal::Balanced, Goal::Speed, Goal::Ram, Goal::Portable] {
        let optimized = Optimizer::new(goal).optimize(bytes).unwrap().bytes;
        assert_eq!(run(&optimized), Ok(ROWS.to_vec()), "{goal:?}");
    }
}

#[test]
fn a_view_of_a_result_or_an_input_is_repaired() {
    for (of_input, is_output) in [(false, false), (false, true), (true, false), (true, true)] {
        assert_is_repaired(&exported(|method| {
            let x = method.input(by_columns());
            let base = if of_input { x } else { copy(method, x, by_columns()) };
            let flat = method.view(base, 0, floats(&[6]));
            let result = if is_output { flat } else { copy(method, flat, floats(&[6])) };
            method.output(result);
        }));
    }
}

#[test]
fn a_view_that_only_a_later_branch_reads_is_repaired() {
    assert_is_repaired(&exported(|method| {
        let x = method.input(by_columns());
        let flat = method.view(x, 0, floats(&[6]));
        let jump = method.jump_unless(false, 0);
        copy(method, flat, floats(&[6]));
        method.land(jump);
        let result = copy(method, flat, floats(&[6]));
        method.output(result);
    }));
}

#[test]
fn a_view_of_a_constant_is_repaired_unless_it_may_be_of_another() {
    let write = |twin: bool, elements: [f32; 6]| {
        exported(|method| {
            method.value(by_columns().data(&elements));
            if twin {
                method.value(Tensor::of(&[3, 2], &elements));
            }
            method.input(floats(&[2, 3]));
            let flat = method.value(Tensor::of(&[6], &elements));
            let result = copy(method, flat, floats(&[6]));
            method.output(result);
        })
    };
    assert_is_repaired(&write(false, COLUMNS));
    let error = repair(&write(true, COLUMNS), None).unwrap_err();
    assert!(error.to_string().contains("export again"), "{error}");
    assert_eq!(run(&repair(&write(true, [7.0; 6]), None).unwrap().unwrap()), Ok(vec![7.0; 6]));
}

#[test]
fn a_view_of_a_dynamic_or_unplanned_tensor_is_repaired() {
    for dynamic in [false, true] {
        assert_is_repaired(&exported(|method| {
            let (x, flat) = if dynamic {
                let x = method.input(floats(&[4, 3]).dim_order(&[1, 0]).dynamic());
                (x, method.view(x, 0, floats(&[12]).dynamic()))
            } else {
                (method.input_value(by_columns()), method.value(floats(&[6])))
            };
            method.call_exactly("executorch_prim::et_view.default", &[&x, &[-1], &flat]);
            let result = copy(method, flat, floats(&[12]).dynamic());
            method.output(result);
        }));
    }
}

#[test]
fn copies_that_are_not_live_together_share_their_bytes() {
    let bank = |views: usize| {
        let bytes = exported(|method| {
            let (x, result) = (method.input(by_columns()), method.tensor(floats(&[6])));
            for _ in 0..views {
                let flat = method.view(x, 0, floats(&[6]));
                method.call("aten::relu.out", &[&flat], &[result]);
            }
        });
        let repaired = repair(&bytes, None).unwrap().unwrap();
        let loader = Loader::new(Program::parse(&repaired).unwrap(), rushlight::ops::all());
        loader.requirements(Isa::NATIVE).unwrap().bank(0)
    };
    assert_eq!(bank(5), bank(1));
}

#[test]
fn a_result_that_reuses_the_bytes_is_no_view() {
    let bytes = exported(|method| {
        let x = method.input(by_columns().at(1, 0));
        let y = copy(method, x, by_columns());
        let z = copy(method, y, floats(&[2, 3]).at(1, 0));
        let flat = method.view(z, 0, floats(&[6]));
        method.output(flat);
    });
    assert_eq!(run(&bytes), Ok(ROWS.to_vec()));
    assert!(repair(&bytes, None).unwrap().is_none());
}

#[test]
fn the_aliases_that_optimize_makes_are_left_alone() {
    let bytes = exported(|method| {
        let x = method.input(by_columns());
        let turned = method.compute("aten::permute_copy.out", &[&x, &[1, 0]], floats(&[3, 2]));
        let flat = method.view(turned, 0, floats(&[6]));
        method.output(flat);
    });
    let once = Optimizer::new(Goal::Balanced).optimize(&bytes).unwrap().bytes;
    assert_eq!(Program::parse(&once).unwrap().method("forward").unwrap().instruction_count(), 0);
    assert!(repair(&once, None).unwrap().is_none());
    let twice = Optimizer::new(Goal::Balanced).optimize(&once).unwrap().bytes;
    for bytes in [bytes, once, twice] {
        assert_eq!(run(&bytes), Ok(COLUMNS.to_vec()));
    }
}
