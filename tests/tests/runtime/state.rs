//! State that lasts between executions.

use rushlight::{AlignedVec, Isa, Loader, Program, Step, ops};
use rushlight_compiler::{Goal, Optimizer, repair};
use rushlight_tests::stateful;

use crate::*;

/// Adds the input to `state`, and returns the total.
fn accumulate(method: &mut MethodBuilder, state: Tensor) {
    let (x, total) = (method.input(floats(&[1])), method.tensor(state));
    let sum = add(method, total, x, floats(&[1]));
    method.call_exactly("aten::copy_", &[&total, &sum, &false, &total]);
    method.output(sum);
}

#[test]
fn state_starts_from_the_file_lasts_and_resets() -> Result<()> {
    for (state, start) in [(floats(&[1]), 0.0), (Tensor::of(&[1], &[5f32]), 5.0)] {
        with_instance(&program(|method| accumulate(method, state)), |model| {
            for _ in 0..2 {
                assert_eq!(call(model, "forward", &[1.0])?, [start + 1.0]);
                assert_eq!(call(model, "forward", &[2.0])?, [start + 3.0]);
                model.reset()?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn an_initial_value_may_lie_at_any_offset() -> Result<()> {
    let mut bytes = AlignedVec::copy_of(&without_checksum(&program(|method| {
        method.tensor(Tensor::of(&[5], &[&[7], &5f32.to_le_bytes()[..]].concat()));
        accumulate(method, Tensor::of(&[1], &[9f32]));
    })))?;
    // The builder aligns each value, so the second one's offset is turned to byte 1 of the first.
    let offsets = [&3u32.to_le_bytes()[..], &[0; 16], &16u64.to_le_bytes()].concat();
    let at = bytes.windows(offsets.len()).position(|found| found == offsets).unwrap();
    bytes[at + 20] = 1;
    assert_eq!(with_instance(&bytes, |model| call(model, "forward", &[1.0]))?, [6.0]);
    Ok(())
}

#[test]
fn an_abandoned_execution_leaves_the_state_whole_or_has_it_reset() -> Result<()> {
    let stock = stateful::two_totals(false).build();
    for bytes in [Optimizer::new(Goal::Balanced).optimize(&stock).unwrap().bytes, stock] {
        let mut refusals = Vec::new();
        for steps in 1.. {
            let has_ended = with_instance(&bytes, |model| {
                assert_eq!(call(model, "forward", &[1.0; 4])?, [-1.0; 4]);
                let mut method = model.method("forward")?;
                method.set_input(0, &[100f32; 4])?;
                let last = (0..steps).try_fold(Step::More, |_, _| method.step())?;
                let again = call(model, "forward", &[2.0; 4]);
                if last != Step::More {
                    // `a` has been 1, 101 and 103.
                    assert_eq!(again?, [-205.0; 4]);
                    return Ok(true);
                }
                refusals.push(again.is_err());
                if again != Ok(vec![-4.0; 4]) {
                    assert_eq!(kind(again), Some(ErrorKind::StateSpoiled));
                    assert_eq!(
                        kind(call(model, "forward", &[2.0; 4])),
                        Some(ErrorKind::StateSpoiled)
                    );
                    model.reset()?;
                    assert_eq!(call(model, "forward", &[2.0; 4])?, [-2.0; 4]);
                }
                Ok(false)
            })?;
            if has_ended {
                break;
            }
        }
        // The first two steps write no state, and the last but one is after a write.
        assert_eq!((&refusals[..2], refusals.last()), (&[false; 2][..], Some(&true)));
    }
    Ok(())
}

/// Two methods that accumulate in these tensors, as ExecuTorch would write them. `sum` is the
/// tensor that each computes in.
fn two_methods(states: [Tensor; 2], sum: &Tensor) -> ProgramBuilder {
    let mut builder = ProgramBuilder::new();
    builder.as_exported();
    for (name, state) in ["first", "second"].into_iter().zip(states) {
        let method = builder.method(name);
        let (total, x) = (method.tensor(state), method.input(floats(&[1])));
        let sum = add(method, total, x, sum.clone());
        method.call_exactly("aten::copy_", &[&total, &sum, &false, &total]);
        method.output(sum);
        method.memory_sizes(&[64, 32]);
    }
    builder
}

/// Whether the second method's execution changes the first one's state.
fn are_shared(bytes: &[u8], told: Option<bool>) -> Result<bool> {
    let loader = Loader::new(Program::parse(bytes)?, ops::all());
    let loader = told.map_or(loader, |shared| loader.share_state(shared));
    let mut arena = AlignedVec::zeroed(loader.requirements(Isa::NATIVE)?.total())?;
    let model = &mut loader.load(&mut arena)?;
    call(model, "first", &[1.0])?;
    call(model, "second", &[2.0])?;
    let total = call(model, "first", &[4.0])?;
    assert!(total == [5.0] || total == [7.0], "{total:?}");
    Ok(total == [7.0])
}

#[test]
fn the_file_decides_whether_state_is_shared_where_it_can() -> Result<()> {
    let (one, state) = (floats(&[1]), || floats(&[1]).at(2, 0));
    let cases = [
        ([one.clone(), one.clone()], &one, false),
        ([state().named("total"), state().named("total")], &one, true),
        ([state().named("left"), state().named("right")], &one, false),
        ([state(), state()], &floats(&[1]).at(2, 16), false),
    ];
    for (number, (states, sum, shared)) in cases.into_iter().enumerate() {
        let bytes = two_methods(states, sum).build();
        let optimized = Optimizer::new(Goal::Balanced).optimize(&bytes).unwrap().bytes;
        for told in [None, Some(!shared)] {
            assert_eq!(are_shared(&bytes, told)?, shared, "case {number}");
            assert_eq!(are_shared(&optimized, told)?, shared, "case {number}, optimized");
        }
    }
    Ok(())
}

#[test]
fn buffers_of_different_shapes_are_not_shared() -> Result<()> {
    let bytes = two_methods([floats(&[1]).at(2, 0), floats(&[]).at(2, 0)], &floats(&[1])).build();
    assert!(!Loader::new(Program::parse(&bytes)?, ops::all()).shares_state()?);
    Ok(())
}

#[test]
fn a_file_that_cannot_tell_is_refused_until_the_caller_says() -> Result<()> {
    let mut builder = two_methods([(); 2].map(|()| floats(&[1]).at(2, 0)), &floats(&[1]));
    let (bytes, optimizer) = (builder.build(), Optimizer::new(Goal::Balanced));
    assert_eq!(kind(are_shared(&bytes, None)), Some(ErrorKind::StateUndecided));
    assert!(optimizer.optimize(&bytes).unwrap_err().to_string().contains("--state shared"));
    for shared in [false, true] {
        assert_eq!(are_shared(&bytes, Some(shared))?, shared);
        // Each file that is written records the answer.
        builder.share_state(shared);
        let optimized = optimizer.clone().share_state(shared).optimize(&bytes).unwrap().bytes;
        for written in [builder.build(), repair(&bytes, Some(shared)).unwrap().unwrap(), optimized]
        {
            assert_eq!(are_shared(&written, None)?, shared);
        }
    }
    Ok(())
}

#[test]
fn random_numbers_follow_the_seed() -> Result<()> {
    let bytes = program(|method| {
        method.input(floats(&[0]));
        let noise = method.compute("aten::rand.out", &[&[4]], floats(&[4]));
        method.output(noise);
    });
    with_instance(&bytes, |model| {
        let mut draws = |seed| {
            model.seed(seed);
            [(); 2].map(|()| call(model, "forward", &[]).unwrap())
        };
        let [first, again, other] = [1, 1, 2].map(&mut draws);
        assert_eq!(first, again);
        assert!(first != other && first[0] != first[1]);
        Ok(())
    })
}
