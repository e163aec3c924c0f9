//! The GPU delegate against the CPU. On a machine with no adapter, the tests that need one do
//! nothing, unless `RUSHLIGHT_REQUIRE_GPU` is set. With `RUSHLIGHT_REVERSE_THREADS` set, the shaders'
//! threads are [numbered backwards](shaders::reverse_threads).

mod arithmetic;
mod failures;
mod layers;
mod mutated;
mod order;
mod races;
mod residency;
mod running;
mod shaders;
mod statistics;
mod traffic;

use std::sync::OnceLock;

use rushlight::delegate::{Gpu, GpuActivity};
use rushlight::tensor::Element;
use rushlight::{Result, Tolerance};
use rushlight_compiler::{AlignedBytes, Argument, DType, MethodBuilder, ProgramBuilder, Tensor};
use rushlight_tests::{Listed, fixture, with_instance};

const EXACT: Tolerance = Tolerance::new(0.0, 0.0);
const CLOSE: Tolerance = Tolerance::new(1e-4, 1e-5);

/// A device of its own, which delegates all that it can.
fn open_gpu() -> Option<Gpu> {
    let mut opened = Gpu::new().map(|gpu| gpu.with_threshold(0));
    if std::env::var_os("RUSHLIGHT_REVERSE_THREADS").is_some() {
        opened = opened.map(|gpu| gpu.with_rewritten_shaders(shaders::reverse_threads));
    }
    if let Err(error) = opened {
        assert!(std::env::var_os("RUSHLIGHT_REQUIRE_GPU").is_none(), "{error}");
        eprintln!("skipped: {error}");
    }
    opened.ok()
}

/// The device that the tests share, so that each pipeline is compiled once.
fn gpu() -> Option<&'static Gpu> {
    static GPU: OnceLock<Option<Gpu>> = OnceLock::new();
    GPU.get_or_init(open_gpu).as_ref()
}

fn program(build: impl FnOnce(&mut MethodBuilder)) -> AlignedBytes {
    let mut program = ProgramBuilder::new();
    build(program.method("forward"));
    program.build()
}

/// A constant of `sizes` whose elements come from `element`.
fn constant<T: Element>(sizes: &[i32], element: impl FnMut() -> T) -> Tensor {
    let len = sizes.iter().product::<i32>() as usize;
    Tensor::of(sizes, &std::iter::repeat_with(element).take(len).collect::<Vec<_>>())
}

fn vector(dtype: DType, len: i32) -> Tensor {
    Tensor::new(dtype, &[len])
}

/// An output that takes any shape of `rank` with up to `bound` elements.
fn room(dtype: DType, rank: usize, bound: i32) -> Tensor {
    let sizes: Vec<_> = (0..rank).map(|dim| if dim == 0 { bound } else { 1 }).collect();
    Tensor::new(dtype, &sizes).dynamic()
}

/// Runs a method with no inputs `times` on both sides, and compares the outputs of each execution.
fn compare(
    gpu: &Gpu,
    program: &[u8],
    times: usize,
    tolerance: Tolerance,
    what: &str,
) -> GpuActivity {
    let both = |reference: &mut rushlight::Instance<'_>| -> Result<GpuActivity> {
        with_instance(program, |instance| {
            instance.use_gpu(gpu)?;
            let (mut on_cpu, mut on_gpu) =
                (reference.method("forward")?, instance.method("forward")?);
            for _ in 0..times {
                let (expected, found) = (on_cpu.execute()?, on_gpu.execute()?);
                for index in 0..expected.len() {
                    let verdict = tolerance.compare(&expected.value(index)?, &found.value(index)?);
                    assert_eq!(verdict, Ok(()), "{what}, output {index}");
                }
            }
            Ok(on_gpu.gpu_activity().unwrap())
        })
    };
    with_instance(program, both)
        .unwrap_or_else(|error| panic!("{what}: {error}: {:?}", gpu.last_fault()))
}

/// A program of one call, which gives all its outputs.
fn call(operator: &str, arguments: &[&dyn Argument], outputs: &[Tensor]) -> AlignedBytes {
    program(|forward| {
        let outputs: Vec<_> = outputs.iter().map(|output| forward.tensor(output.clone())).collect();
        forward.call(operator, arguments, &outputs);
        outputs.into_iter().for_each(|output| forward.output(output));
    })
}

/// Asserts that one call runs on the GPU, and gives what the CPU does.
fn agree(operator: &str, arguments: &[&dyn Argument], outputs: &[Tensor], tolerance: Tolerance) {
    let Some(gpu) = gpu() else { return };
    let program = call(operator, arguments, outputs);
    let what = format!("{operator} into {outputs:?}");
    assert_eq!(compare(gpu, &program, 1, tolerance, &what).delegated, 1, "{what} ran on the CPU");
}

#[test]
fn fixtures_give_the_outputs_of_pytorch() {
    let Some(gpu) = gpu() else { return };
    let folders = ["conformance", "features", "onnx_nodes"];
    let listed = folders.into_iter().flat_map(|folder| Listed::all_in(&fixture(folder)));
    let faults: Vec<_> = listed
        .filter(|listed| !listed.expects_refusal())
        .filter_map(|listed| {
            listed.fault_after(&listed.program(), |instance| instance.use_gpu(gpu))
        })
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
