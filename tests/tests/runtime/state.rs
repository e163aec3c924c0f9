//! State that lasts between executions.

use rushlight::AlignedVec;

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
    let mut bytes = AlignedVec::copy_of(&program(|method| {
        method.tensor(Tensor::of(&[5], &[&[7], &5f32.to_le_bytes()[..]].concat()));
        accumulate(method, Tensor::of(&[1], &[9f32]));
    }))?;
    // The builder aligns each value, so the second one's offset is turned to byte 1 of the first.
    let offsets = [&3u32.to_le_bytes()[..], &[0; 16], &16u64.to_le_bytes()].concat();
    let at = bytes.windows(offsets.len()).position(|found| found == offsets).unwrap();
    bytes[at + 20] = 1;
    assert_eq!(with_instance(&bytes, |model| call(model, "forward", &[1.0]))?, [6.0]);
    Ok(())
}

#[test]
fn methods_share_state_only_in_memory_2() -> Result<()> {
    for (state, last) in [(floats(&[1]), 5.0), (floats(&[1]).at(2, 0).named("total"), 7.0)] {
        let mut builder = ProgramBuilder::new();
        for name in ["first", "second"] {
            accumulate(builder.method(name), state.clone());
        }
        with_instance(&builder.build(), |model| {
            call(model, "first", &[1.0])?;
            call(model, "second", &[2.0])?;
            assert_eq!(call(model, "first", &[4.0])?, [last]);
            Ok(())
        })?;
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
