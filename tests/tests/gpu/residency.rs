//! What runs where, and what stays on the GPU.

use fastrand::Rng;
use rushlight::delegate::Gpu;
use rushlight::ops::{self, Kind, Operator};
use rushlight::{Arena, Buffer, Loader, Program, TensorRef};
use rushlight_compiler::DType::*;
use rushlight_compiler::{MethodBuilder, Tensor, ValueId};
use rushlight_tests::with_instance;

use crate::{CLOSE, EXACT, compare, constant, gpu, open_gpu, program, room, vector};

/// `relu(x @ weight)`, twice, on 64 floats.
fn network(forward: &mut MethodBuilder) {
    let (weight, row) = (forward.value(constant(&[64, 64], || 0.5f32)), Tensor::new(F32, &[1, 64]));
    let mut x = forward.input(row.clone());
    for _ in 0..2 {
        x = forward.compute("aten::mm.out", &[&x, &weight], row.clone());
        x = forward.compute("aten::relu.out", &[&x], row.clone());
    }
    forward.output(x);
}

#[test]
fn a_second_execution_compiles_nothing_and_moves_only_inputs_and_outputs() {
    let Some(gpu) = open_gpu() else { return };
    with_instance(&program(network), |instance| {
        instance.use_gpu(&gpu)?;
        for run in 1..4 {
            let mut forward = instance.method("forward")?;
            forward.set_input(0, &[run as f32; 64])?;
            assert_eq!(forward.execute()?.get::<f32>(0)?, [run as f32 * 1024.0; 64]);
            let activity = instance.gpu_activity().unwrap();
            assert_eq!((activity.delegated, activity.on_cpu), (4 * run, 0));
            assert_eq!(activity.uploaded_bytes, 64 * 64 * 4 + 256 * run);
            assert_eq!((activity.downloaded_bytes, gpu.compiled_pipelines()), (256 * run, 3));
        }
        Ok(())
    })
    .unwrap();
}

#[test]
fn the_carry_of_a_scan_takes_the_shape_of_its_start() {
    let Some(gpu) = gpu() else { return };
    let program = program(|forward| {
        let (one, bounded) = (forward.value(constant(&[1], || 2f32)), room(F32, 1, 4));
        let start = forward.compute("aten::relu.out", &[&one], bounded.clone());
        let carry = forward.tensor(bounded);
        forward.call_exactly("aten::copy_", &[&carry, &start, &false, &carry]);
        forward.output(carry);
    });
    assert_eq!(compare(gpu, &program, 1, EXACT, "a carry").delegated, 2);
}

#[test]
fn a_run_below_the_threshold_stays_on_the_cpu() {
    let Some(gpu) = gpu() else { return };
    let elements = 2 * (64 * 64 + 4 * 64);
    for (threshold, delegated) in [(elements, 4), (elements + 1, 0)] {
        let activity = with_instance(&program(network), |instance| {
            instance.use_gpu(&gpu.clone().with_threshold(threshold))?;
            let mut forward = instance.method("forward")?;
            forward.set_input(0, &[1f32; 64])?;
            assert_eq!(forward.execute()?.get::<f32>(0)?, [1024.0; 64]);
            Ok(forward.gpu_activity().unwrap())
        });
        assert_eq!(activity.map(|it| (it.delegated, it.on_cpu)), Ok((delegated, 4 - delegated)));
    }
}

#[test]
fn a_run_is_claimed_if_it_saves_more_than_its_round_trips() {
    let Some(gpu) = gpu() else { return };
    // Two products and two activations, of which only the last result comes back.
    let work = f64::from(2 * (64 * 64 + 64));
    for (round_trip, delegated) in [(work - 1.0, 4), (work + 1.0, 0)] {
        let activity = with_instance(&program(network), |instance| {
            instance.use_gpu(&gpu.clone().with_round_trip(round_trip))?;
            let mut forward = instance.method("forward")?;
            forward.set_input(0, &[1f32; 64])?;
            assert_eq!(forward.execute()?.get::<f32>(0)?, [1024.0; 64]);
            Ok(forward.gpu_activity().unwrap().delegated)
        });
        assert_eq!(activity, Ok(delegated));
    }
}

#[test]
fn a_dynamic_input_that_is_too_small_stays_on_the_cpu() {
    let Some(gpu) = gpu() else { return };
    let program = program(|forward| {
        let x = forward.input(room(F32, 1, 1000));
        let x = forward.compute("aten::neg.out", &[&x], room(F32, 1, 1000));
        let x = forward.compute("aten::abs.out", &[&x], room(F32, 1, 1000));
        forward.output(x);
    });
    with_instance(&program, |instance| {
        instance.use_gpu(&gpu.clone().with_round_trip(500.0))?;
        for (len, delegated) in [(1000, 2), (249, 2), (251, 4), (3, 4)] {
            let (mut forward, values, sizes) =
                (instance.method("forward")?, vec![2f32; len], [len as u32]);
            forward.set_value(0, TensorRef::new(&values, &sizes)?.into())?;
            assert_eq!(forward.execute()?.get::<f32>(0)?, values);
            assert_eq!(forward.gpu_activity().unwrap().delegated, delegated, "{len}");
        }
        Ok(())
    })
    .unwrap();
}

/// Which side is quicker depends on the machine, so this demands only that measuring works.
#[test]
fn every_kind_of_work_can_be_measured() {
    let Ok(gpu) = Gpu::new() else { return };
    let (matrix, mut random) = (Tensor::new(F32, &[128, 128]), Rng::with_seed(1));
    let program = program(|forward| {
        let x = forward.value(constant(&[128, 128], || f32::from(random.i8(-2..3))));
        let product = forward.compute("aten::mm.out", &[&x, &x], matrix.clone());
        let sorted = [F32, I64].map(|dtype| forward.tensor(Tensor::new(dtype, &[128, 128])));
        forward.call("aten::sort.values", &[&product, &1, &false], &sorted);
        let x = forward.compute("aten::abs.out", &[&sorted[0]], matrix.clone());
        let x = forward.compute("aten::tanh.out", &[&x], matrix.clone());
        let x = forward.compute("aten::_softmax.out", &[&x, &0, &false], matrix.clone());
        let x = forward.compute("aten::amax.out", &[&x, &[1], &false], vector(F32, 128));
        forward.output(x);
    });
    let activity = compare(&gpu, &program, 1, CLOSE, "measured");
    assert!([(6, 0), (0, 6)].contains(&(activity.delegated, activity.on_cpu)));
    assert_eq!(gpu.last_fault(), None);
}

#[test]
fn what_passes_the_memory_limit_runs_on_the_cpu() {
    let Some(gpu) = gpu() else { return };
    let program = program(|forward| {
        for len in [256, 512, 2048, 128] {
            let full =
                forward.compute("aten::full.out", &[&[i64::from(len)], &1], vector(I32, len));
            let greatest = forward.compute("aten::max.unary_out", &[&full], Tensor::new(I32, &[]));
            forward.output(greatest);
        }
    });
    let activity = compare(&gpu.clone().with_memory_limit(8192), &program, 1, EXACT, "limited");
    assert_eq!((activity.delegated, activity.on_cpu), (6, 2));
}

#[test]
fn state_stays_on_the_gpu_until_it_is_reset_or_the_device_changes() {
    let Some(gpu) = gpu() else { return };
    let program = program(|forward| {
        let state = forward.tensor(constant(&[100], || 1i32));
        let next = forward.compute("aten::add.Scalar_out", &[&state, &1, &1], vector(I32, 100));
        forward.call_exactly("aten::copy_", &[&state, &next, &false, &state]);
        let sum = forward.compute(
            "aten::sum.IntList_out",
            &[&state, &(), &false, &()],
            Tensor::new(I32, &[]),
        );
        forward.output(sum);
    });
    assert_eq!(compare(gpu, &program, 3, EXACT, "state").uploaded_bytes, 400);
    with_instance(&program, |instance| {
        for (expected, resets) in [(200, false), (300, false), (200, true), (300, false)] {
            if resets {
                instance.reset()?
            } else {
                instance.use_gpu(gpu)?
            }
            assert_eq!(instance.method("forward")?.execute()?.get::<i32>(0)?, [expected]);
        }
        Ok(())
    })
    .unwrap();
}

/// Tensors of every width overlap at random, and either side writes any of them from any other.
#[test]
fn bytes_that_tensors_share_are_the_same_on_both_sides() {
    const HALF: u64 = 96;
    let Some(gpu) = gpu() else { return };
    for seed in 0..25 {
        let mut rng = Rng::with_seed(seed);
        let program = program(|forward| {
            let all = constant(&[2 * HALF as i32], || rng.u8(..)).at(1, 0);
            let all = forward.tensor(all);
            for _ in 0..30 {
                let (dtype, len) = (*rng.choice(&[U8, I16, I32, I64]).unwrap(), rng.u64(1..12));
                let (width, first) = (dtype.width() as u64, rng.u64(0..2));
                let [from, to]: [ValueId; 2] = [first, 1 - first].map(|half| {
                    let offset = half * HALF + width * rng.u64(0..=HALF / width - len);
                    forward.tensor(vector(dtype, len as i32).at(1, offset))
                });
                match rng.u8(0..4) {
                    0 => forward.call("aten::roll.out", &[&from, &[1], &[0]], &[to]),
                    1 => forward.call("aten::clone.out", &[&from, &()], &[to]),
                    _ => forward.call("aten::add.Scalar_out", &[&from, &77, &1], &[to]),
                }
            }
            let (start, len) = (rng.u64(0..HALF), HALF as i32);
            let part = forward.view(all, start, vector(U8, len));
            forward.output(part);
        });
        let activity = compare(gpu, &program, 3, EXACT, &format!("seed {seed}"));
        assert!(activity.delegated > 0 && activity.on_cpu > 0);
    }
}

#[test]
fn more_dispatches_than_one_submission_holds() {
    let Some(gpu) = gpu() else { return };
    let program = program(|forward| {
        let mut x = forward.value(constant(&[3], || 0i32));
        for step in 0..600i64 {
            x = forward.compute("aten::add.Scalar_out", &[&x, &step, &1], vector(I32, 3));
        }
        forward.output(x);
    });
    assert_eq!(compare(gpu, &program, 1, EXACT, "chain").delegated, 600);
}

#[test]
fn the_callers_buffers_are_read_and_written() {
    let Some(gpu) = gpu() else { return };
    let bytes = program(|forward| {
        let (input, out) = (forward.input_value(vector(I16, 3)), forward.value(vector(I16, 3)));
        forward.call("aten::neg.out", &[&input], &[out]);
        forward.output(out);
    });
    let mut arena = Arena::<1024>::new();
    let loader = Loader::new(Program::parse(&bytes).unwrap(), ops::all()).caller_buffers();
    let mut instance = loader.load(&mut arena).unwrap();
    instance.use_gpu(gpu).unwrap();
    for input in [[1i16, 2, 3], [-4, 5, 6]] {
        let (mut forward, mut out) = (instance.method("forward").unwrap(), [0i16; 3]);
        forward.execute_with(&mut [Buffer::input(0, &input), Buffer::output(0, &mut out)]).unwrap();
        assert_eq!(out, input.map(|element| -element));
    }
    assert_eq!(instance.gpu_activity().unwrap().delegated, 2);
}

#[test]
fn an_operator_that_the_caller_replaces_is_not_claimed() {
    const SEVENS: &[Operator] =
        &[Operator::new("aten::neg.out", &[Kind::Tensor, Kind::Out], |call| {
            call.output(0)?.into_data::<i32>().map(|out| out.fill(7))
        })];
    let Some(gpu) = gpu() else { return };
    let bytes = program(|forward| {
        let out = forward.compute("aten::neg.out", &[&constant(&[2], || 1i32)], vector(I32, 2));
        forward.output(out);
    });
    let mut arena = Arena::<1024>::new();
    let loader = Loader::new(Program::parse(&bytes).unwrap(), ops::all()).custom_operators(SEVENS);
    let mut instance = loader.load(&mut arena).unwrap();
    instance.use_gpu(gpu).unwrap();
    assert_eq!(instance.method("forward").unwrap().execute().unwrap().get(0), Ok(&[7, 7][..]));
}

/// The first size needs more groups than one dimension has; the second, more than a binding holds.
#[test]
fn the_default_limits_are_worked_around_or_left_to_the_cpu() {
    let Some(gpu) = gpu() else { return };
    for (len, delegated) in [(256 * 65_535 + 300, 1), ((1 << 25) + 1, 0)] {
        let program = program(|forward| {
            let out = forward.compute("aten::full.out", &[&[i64::from(len)], &9], vector(U8, len));
            forward.output(out);
        });
        with_instance(&program, |instance| {
            instance.use_gpu(gpu)?;
            let mut forward = instance.method("forward")?;
            assert!(forward.execute()?.get::<u8>(0)? == vec![9; len as usize]);
            assert_eq!(forward.gpu_activity().unwrap().delegated, delegated);
            Ok(())
        })
        .unwrap();
    }
}
