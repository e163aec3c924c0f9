//! Arenas, banks and the caller's buffers.

use rushlight::{AlignedVec, Buffer, Isa, Loader, Method, Program, ops};

use crate::*;

#[test]
fn the_reported_size_runs_and_one_byte_less_gives_both_figures() -> Result<()> {
    let bytes = program(|method| shift(method, offsets()));
    let loader = Loader::new(Program::parse(&bytes)?, ops::all());
    let needed = loader.requirements(Isa::NATIVE)?.total();
    let mut arena = AlignedVec::zeroed(needed + 4)?;
    arena.fill(0xa5);
    let found = call(&mut loader.load(&mut arena[..needed])?, "forward", &[1.0; 3])?;
    assert_eq!((found, &arena[needed..]), (vec![11.0, 21.0, 31.0], &[0xa5; 4][..]));

    for given in [needed - 1, 0] {
        let error = loader.load(&mut arena[..given]).err().unwrap();
        let message = format!("the arena is too small: {needed} bytes needed, {given} given");
        assert_eq!((error.sizes(), error.to_string()), (Some((needed, given)), message));
    }
    assert_eq!(kind(loader.load(&mut arena[4..])), Some(ErrorKind::Misaligned));
    Ok(())
}

#[test]
fn each_bank_can_be_a_memory_of_its_own() -> Result<()> {
    let bytes = program(|method| {
        let x = method.input(floats(&[4]).at(1, 0));
        let sum = add(method, x, x, floats(&[4]).at(2, 16));
        method.output(sum);
    });
    let loader = Loader::new(Program::parse(&bytes)?, ops::all());
    let needed = loader.requirements(Isa::NATIVE)?;
    assert_eq!([needed.bank(0), needed.bank(1), needed.arena(2) + 48], [16, 32, needed.total()]);
    let [mut arena, mut fast, mut slow] =
        [needed.arena(2), 16, 32].map(|len| AlignedVec::zeroed(len).unwrap());
    call(&mut loader.load_banked(&mut arena, [&mut fast, &mut slow])?, "forward", &[1.5; 4])?;
    assert_eq!((&fast[..4], &slow[16..20]), (&1.5f32.to_le_bytes()[..], &3f32.to_le_bytes()[..]));

    let error = loader.load_banked(&mut arena, [&mut fast, &mut slow[..31]]).err().unwrap();
    assert_eq!((error.kind(), error.sizes()), (ErrorKind::BankTooSmall, Some((32, 31))));
    Ok(())
}

#[test]
fn unplanned_tensors_lie_in_the_arena_or_in_the_callers_buffers() -> Result<()> {
    let bytes = program(|method| {
        let (x, sum) = (method.input_value(floats(&[8])), method.value(floats(&[8])));
        method.call("aten::add.out", &[&x, &x, &1], &[sum]);
        method.output(sum);
    });
    assert_eq!(with_instance(&bytes, |model| call(model, "forward", &[2.0; 8]))?, [4.0; 8]);

    let inside = Loader::new(Program::parse(&bytes)?, ops::all());
    let outside = inside.caller_buffers();
    let needed = outside.requirements(Isa::NATIVE)?.total();
    assert_eq!(needed + 64, inside.requirements(Isa::NATIVE)?.total());
    let mut arena = AlignedVec::zeroed(needed)?;
    let mut model = outside.load(&mut arena)?;
    let mut forward = model.method("forward")?;
    let mut sum = [0f32; 8];
    forward.execute_with(&mut [Buffer::input(0, &[3f32; 8]), Buffer::output(0, &mut sum)])?;
    assert_eq!(sum, [6.0; 8]);

    let mut short = [Buffer::input(0, &[3f32; 8]), Buffer::output(0, &mut sum[..7])];
    assert_eq!(forward.execute_with(&mut short).unwrap_err().sizes(), Some((8, 7)));
    let mut no_output = [Buffer::input(0, &[3f32; 8])];
    assert_eq!(kind(forward.execute_with(&mut no_output)), Some(ErrorKind::NoStorage));
    Ok(())
}

/// Runs `then` on `forward`, with its unplanned inputs and outputs left out of the arena.
fn with_buffers(bytes: &[u8], then: impl FnOnce(&mut Method<'_, '_>) -> Result<()>) -> Result<()> {
    let loader = Loader::new(Program::parse(bytes)?, ops::all()).caller_buffers();
    let mut arena = AlignedVec::zeroed(loader.requirements(Isa::NATIVE)?.total())?;
    then(&mut loader.load(&mut arena)?.method("forward")?)
}

#[test]
fn an_input_or_state_that_is_returned_is_copied_to_its_buffer() -> Result<()> {
    let bytes = program(|method| {
        let x = method.input_value(floats(&[1]));
        let total = method.value(floats(&[1]).named("total"));
        let sum = add(method, total, x, floats(&[1]));
        method.call_exactly("aten::copy_", &[&total, &sum, &false, &total]);
        method.output(x);
        method.output(total);
    });
    with_buffers(&bytes, |forward| {
        for expected in [2.0, 4.0] {
            let (mut x, mut total) = ([-1f32], [-1f32]);
            forward.execute_with(&mut [
                Buffer::input(0, &[2f32]),
                Buffer::output(0, &mut x),
                Buffer::output(1, &mut total),
            ])?;
            assert_eq!((x, total), ([2.0], [expected]));
        }
        Ok(())
    })
}

#[test]
fn an_unplanned_output_may_be_written_only_in_place() -> Result<()> {
    let bytes = program(|method| {
        let (x, carry) = (method.input(floats(&[1])), method.value(floats(&[1])));
        method.call_exactly("aten::copy_", &[&carry, &x, &false, &carry]);
        method.output(carry);
    });
    assert_eq!(with_instance(&bytes, |model| call(model, "forward", &[2.0]))?, [2.0]);
    with_buffers(&bytes, |forward| {
        let mut carry = [0f32];
        forward.set_input(0, &[3f32])?;
        forward.execute_with(&mut [Buffer::output(0, &mut carry)])?;
        assert_eq!(carry, [3.0]);
        Ok(())
    })
}

#[test]
fn a_buffer_is_forgotten_when_another_input_is_missing() -> Result<()> {
    let bytes = program(|method| {
        let [a, b] = [(); 2].map(|()| method.input_value(floats(&[1])));
        let sum = add(method, a, b, floats(&[1]));
        method.output(sum);
    });
    with_buffers(&bytes, |forward| {
        for input in 0..2 {
            let outcome = kind(forward.execute_with(&mut [Buffer::input(input, &[1f32])]));
            assert_eq!(outcome, Some(ErrorKind::InputNotSet));
        }
        Ok(())
    })
}

#[test]
fn a_view_that_would_reorder_the_elements_is_an_error() {
    let unsupported = Some(rushlight::kernels::Error::UnsupportedLayout.into());
    for (order, outcome) in [([0, 1], None), ([1, 0], unsupported)] {
        let bytes = program(|method| {
            let (x, flat) =
                (method.input(floats(&[2, 3]).dim_order(&order)), method.value(floats(&[6])));
            method.call_exactly("executorch_prim::et_view.default", &[&x, &[6], &flat]);
            method.output(flat);
        });
        assert_eq!(kind(with_instance(&bytes, |model| call(model, "forward", &[0.0; 6]))), outcome);
    }
}

#[test]
fn methods_without_state_share_their_memory() -> Result<()> {
    let mut builder = ProgramBuilder::new();
    for name in ["first", "second"] {
        shift(builder.method(name), offsets());
    }
    let bank = |bytes: &[u8]| {
        Loader::new(Program::parse(bytes)?, ops::all())
            .requirements(Isa::NATIVE)
            .map(|it| it.bank(0))
    };
    assert_eq!(bank(&builder.build())?, bank(&program(|method| shift(method, offsets())))?);
    Ok(())
}
