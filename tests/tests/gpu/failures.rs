//! A device that is missing, lost or full, and calls that are wrong: each gives an error value.

use rushlight::{ErrorKind, Instance, Result};
use rushlight_compiler::DType::*;
use rushlight_compiler::{Argument, MethodBuilder, Tensor};
use rushlight_tests::with_instance;

use crate::{constant, gpu, open_gpu, program};

fn negation(forward: &mut MethodBuilder) {
    let out = forward.compute("aten::neg.out", &[&constant(&[2], || 3i32)], Tensor::new(I32, &[2]));
    forward.output(out);
}

fn run(instance: &mut Instance<'_>) -> Result<Vec<i32>> {
    Ok(instance.method("forward")?.execute()?.get(0)?.to_vec())
}

/// Whether this is the process for the body of `test`. If not, that process has run and passed.
fn in_own_process(test: &str, variables: &[(&str, &str)]) -> bool {
    const CHILD: &str = "RUSHLIGHT_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        return true;
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &format!("failures::{test}")]).env(CHILD, "1");
    let output = command.envs(variables.iter().copied()).output().unwrap();
    // Mesa 26.2 crashes where Mesa 22.3 reports that it has no memory.
    if output.status.code().is_none() && std::env::var_os("RUSHLIGHT_REQUIRE_GPU").is_none() {
        eprintln!("skipped: the driver ended the process ({})", output.status);
        return false;
    }
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    false
}

#[test]
fn no_adapter() {
    // OpenGL is not compiled in.
    if in_own_process("no_adapter", &[("WGPU_BACKEND", "gl")]) {
        assert_eq!(rushlight::delegate::Gpu::new().unwrap_err().kind(), ErrorKind::NoGpu);
    }
}

#[test]
fn a_lost_device_fails_every_execution_until_it_is_replaced() {
    let (Some(doomed), Some(spare)) = (open_gpu(), gpu()) else { return };
    with_instance(&program(negation), |instance| {
        instance.use_gpu(&doomed)?;
        assert_eq!(run(instance)?, [-3, -3]);
        doomed.destroy();
        for _ in 0..2 {
            assert_eq!(run(instance).unwrap_err().kind(), ErrorKind::GpuLost);
        }
        assert_eq!(instance.use_gpu(spare).unwrap_err().kind(), ErrorKind::GpuLost);
        instance.reset()?;
        assert_eq!(instance.use_gpu(&doomed).unwrap_err().kind(), ErrorKind::GpuLost);
        instance.use_gpu(spare)?;
        assert_eq!(run(instance)?, [-3, -3]);
        Ok(())
    })
    .unwrap();
}

#[test]
fn any_command_buffer_that_is_lost_fails_every_execution_until_a_reset() {
    let Some(gpu) = open_gpu() else { return };
    // The first input is large enough for a submission of its own. The outputs share a copy.
    const LARGE: usize = 1 << 18;
    let program = program(|forward| {
        for len in [LARGE as i32, 2] {
            let input = forward.input(Tensor::new(I32, &[len]));
            let out = forward.compute("aten::neg.out", &[&input], Tensor::new(I32, &[len]));
            forward.output(out);
        }
    });
    let negate = |instance: &mut Instance<'_>, number: i32| -> Result<[i32; 2]> {
        let mut forward = instance.method("forward")?;
        forward.set_input(0, &vec![number; LARGE])?;
        forward.set_input(1, &[number; 2])?;
        let outputs = forward.execute()?;
        Ok([outputs.get(0)?[LARGE - 1], outputs.get(1)?[1]])
    };
    with_instance(&program, |instance| {
        instance.use_gpu(&gpu)?;
        for doomed in 1.. {
            // This leaves outputs on the device that could pass for those of the next execution.
            assert_eq!(negate(instance, 1)?, [-1; 2]);
            gpu.lose_command_buffer(doomed);
            let outputs = negate(instance, 2);
            if gpu.lose_command_buffer(0) {
                assert!(doomed > 7, "an execution has only {} command buffers", doomed - 1);
                assert_eq!(outputs?, [-2; 2]);
                break;
            }
            for failed in [outputs, negate(instance, 3)] {
                let failed = failed.map_err(|error| error.kind());
                assert_eq!(failed, Err(ErrorKind::GpuInterrupted), "command buffer {doomed}");
            }
            instance.reset()?;
        }
        Ok(())
    })
    .unwrap();
}

/// A software device's memory is the process's own, so a limit on that makes its allocations fail.
#[test]
#[cfg(target_os = "linux")]
fn a_failed_allocation_fails_every_execution_until_a_reset() {
    if !gpu().is_some_and(|gpu| gpu.to_string().ends_with("in software"))
        || !in_own_process("a_failed_allocation_fails_every_execution_until_a_reset", &[])
    {
        return;
    }
    let program = program(|forward| {
        let out =
            forward.compute("aten::full.out", &[&[1 << 24], &1], Tensor::new(I32, &[1 << 24]));
        let greatest = forward.compute("aten::max.unary_out", &[&out], Tensor::new(I32, &[]));
        forward.output(greatest);
    });
    with_instance(&program, |instance| {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        instance.use_gpu(gpu().unwrap())?;
        let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
        let pages: u64 = pages.split(' ').next().unwrap().parse().unwrap();
        let (before, in_use) = (getrlimit(Resource::As), pages * rustix::param::page_size() as u64);
        setrlimit(Resource::As, Rlimit { current: Some(in_use + (32 << 20)), ..before }).unwrap();
        let failed = run(instance);
        setrlimit(Resource::As, before).unwrap();
        for failed in [failed, run(instance)] {
            assert_eq!(failed.unwrap_err().kind(), ErrorKind::GpuOutOfMemory);
        }
        instance.reset()?;
        assert_eq!(run(instance)?, [1]);
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_wrong_call_gives_the_error_that_it_does_on_the_cpu() {
    let Some(gpu) = gpu() else { return };
    let (matrix, pair) = (constant(&[2, 3], || 1f32), constant(&[2], || 1f32));
    let bytes = constant(&[2, 3], || 1u8);
    let like = |dtype| Tensor::new(dtype, &[2, 3]);
    let calls: [(&str, &[&dyn Argument], Tensor); 9] = [
        ("aten::mul.out", &[&matrix, &pair], like(F32)),
        ("aten::mul.out", &[&matrix, &matrix], like(I32)),
        ("aten::add.out", &[&bytes, &bytes, &0.5], like(U8)),
        ("aten::clamp.out", &[&bytes, &300, &()], like(U8)),
        ("aten::mm.out", &[&matrix, &matrix], like(F32)),
        ("aten::relu.out", &[&matrix], Tensor::new(F32, &[3, 2])),
        ("aten::relu.out", &[&matrix], Tensor::new(F32, &[2, 2]).dynamic()),
        ("aten::permute_copy.out", &[&matrix, &[0, 0]], like(F32)),
        ("aten::cumsum.out", &[&matrix, &2, &()], like(F32)),
    ];
    for (operator, arguments, out) in calls {
        let program = program(|forward| _ = forward.compute(operator, arguments, out));
        let expected = with_instance(&program, run).unwrap_err();
        let found =
            with_instance(&program, |instance| instance.use_gpu(gpu).and_then(|()| run(instance)));
        assert_eq!(
            (found, expected.place()),
            (Err(expected), rushlight::Place::Instruction(0)),
            "{operator}"
        );
    }
}
