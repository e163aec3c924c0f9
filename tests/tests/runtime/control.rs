//! Stepping, cancelling, budgets, loops, and running again after an error.

use rushlight::trace::{Event, Tracer};
use rushlight::{Place, Step, Value, kernels};

use crate::*;

#[test]
fn an_execution_can_be_stepped_and_cancelled() -> Result<()> {
    let bytes = program(|method| {
        let x = method.input(floats(&[1]));
        let eightfold = (0..3).fold(x, |x, _| add(method, x, x, floats(&[1])));
        method.output(eightfold);
    });
    with_instance(&bytes, |model| {
        let mut forward = model.method("forward")?;
        forward.set_input(0, &[1f32])?;
        assert_eq!((forward.step()?, forward.position()), (Step::More, 1));
        assert_eq!(kind(forward.outputs()), Some(ErrorKind::NotFinished));
        forward.cancel();
        assert_eq!(kind(forward.step()), Some(ErrorKind::InputNotSet));

        forward.set_input(0, &[2f32])?;
        let steps = [forward.step()?, forward.step()?, forward.step()?];
        assert_eq!(steps, [Step::More, Step::More, Step::Done]);
        assert_eq!(forward.outputs()?.get::<f32>(0)?, [16.0]);
        Ok(())
    })
}

#[test]
fn the_budget_ends_an_endless_loop() -> Result<()> {
    let bytes = program(|method| {
        let done = method.input(Tensor::new(DType::Bool, &[1]));
        method.jump_unless(done, 0);
    });
    with_instance(&bytes, |model| {
        let mut forward = model.method("forward")?;
        forward.set_budget(1000);
        for (done, outcome) in [(false, Some(ErrorKind::BudgetExhausted)), (true, None)] {
            forward.set_input(0, &[kernels::tensor::Bool::from(done)])?;
            assert_eq!(kind(forward.execute()), outcome);
        }
        Ok(())
    })
}

#[test]
fn the_carry_of_a_scan_takes_the_shape_of_its_start() -> Result<()> {
    let bytes = program(|method| {
        let start = method.input(floats(&[4]).dynamic());
        let carry = method.tensor(floats(&[4]).dynamic());
        method.call_exactly("aten::copy_", &[&carry, &start, &false, &carry]);
        method.output(carry);
    });
    with_instance(&bytes, |model| {
        let mut forward = model.method("forward")?;
        for start in [&[1f32][..], &[2.0, 3.0, 4.0], &[5.0, 6.0]] {
            forward.resize_input(0, &[start.len() as u32])?;
            forward.set_input(0, start)?;
            assert_eq!(forward.execute()?.get::<f32>(0)?, start);
        }
        Ok(())
    })
}

#[test]
fn a_kernel_error_has_a_place_and_the_method_runs_again() -> Result<()> {
    let bytes = program(|method| {
        let index = method.input(Tensor::new(DType::I64, &[1]));
        let picked =
            method.compute("aten::index_select.out", &[&offsets(), &0, &index], floats(&[1]));
        method.output(picked);
    });
    with_instance(&bytes, |model| {
        let mut forward = model.method("forward")?;
        forward.set_input(0, &[3i64])?;
        let error = forward.execute().unwrap_err();
        assert_eq!(error.kind(), kernels::Error::IndexOutOfRange.into());
        assert_eq!(
            (error.code(), error.method(), error.place()),
            (0x12, Some(0), Place::Instruction(0))
        );
        forward.set_input(0, &[2i64])?;
        assert_eq!(forward.execute()?.get::<f32>(0)?, [30.0]);
        Ok(())
    })
}

#[test]
fn a_tracer_sees_the_rows_that_a_loop_stores() -> Result<()> {
    struct Rows(Vec<u8>);
    impl Tracer for Rows {
        fn after(&mut self, event: &Event<'_>) {
            if let Some(Value::Tensor(rows)) = event.results().next() {
                self.0 = rows.bytes().to_vec();
            }
        }
    }
    let bytes = program(|method| {
        let (rows, row) = (method.tensor(floats(&[1, 1])), Tensor::of(&[1], &[3f32]));
        method.call_exactly("executorch_prim::et_copy_index.tensor", &[&rows, &row, &0]);
    });
    let mut rows = Rows(Vec::new());
    with_instance(&bytes, |model| model.method("forward")?.execute_traced(&mut rows).map(drop))?;
    assert_eq!(rows.0, 3f32.to_le_bytes());
    Ok(())
}
