//! Measures the pace of each [`Task`] on this machine, by timing a typical kernel at two sizes.

use std::hint::black_box;
use std::time::Instant;

use rushlight_kernels::elementwise::{self, functions};
use rushlight_kernels::index::Dims;
use rushlight_kernels::order::{self, Direction};
use rushlight_kernels::tensor::{self, DType, DTypes, Layout, TensorMut};
use rushlight_kernels::{nn, reduction};

use super::copy;
use super::cost::{Pace, Task, Work};
use super::device::Gpu;
use super::fold::Fold;
use super::function::Function;
use super::kernels::{Bias, Folding};
use super::stream::Stream;
use super::tensor::{Tensor, WORD};
use crate::ops::Result;

/// The sides of the square matrices that are tried. The first shows the fixed time.
const SIDES: [usize; 6] = [8, 64, 128, 256, 512, 1024];
/// The sizes stop growing once a task takes this many seconds more than its fixed time.
const ENOUGH: f64 = 2e-3;
/// Each time is the least of so many, since other work only ever adds to it.
const TRIES: usize = 3;
/// The calls that share one wait for the device, as those of a run do.
const CALLS: usize = 4;

const F32: u32 = DTypes::of(&[DType::F32]).bits();

pub fn measure(gpu: &Gpu, task: Task) -> Result<Pace> {
    let units = |side: usize| match task {
        Task::Cpu(Work::Product) | Task::Gpu(Work::Product) => side.pow(3) as f64,
        Task::Cpu(Work::Order) | Task::Gpu(Work::Order) => Work::sorting(side * side),
        Task::Upload | Task::Download => (WORD * side * side) as f64,
        _ => (side * side) as f64,
    };
    let stream = Stream::new(&gpu.clone().with_memory_limit(Gpu::DEFAULT_MEMORY_LIMIT))?;
    let mut pace = Pace { fixed: time(&stream, task, SIDES[0])?, per_unit: 0.0 };
    for side in SIDES.into_iter().skip(1) {
        let more = (time(&stream, task, side)? - pace.fixed).max(0.0);
        pace.per_unit = more / (units(side) - units(SIDES[0]));
        if more >= ENOUGH {
            break;
        }
    }
    Ok(pace)
}

/// The seconds that `task` takes for a square matrix.
fn time(stream: &Stream, task: Task, side: usize) -> Result<f64> {
    // Multiplying by a large odd number scatters them, so that a sort has work to do.
    let scattered = (0..side * side).map(|at| (at as u32).wrapping_mul(0x9e37_79b9) as f32);
    let values = Vec::from_iter(scattered.map(|value| value / u32::MAX as f32));
    let (bytes, mut out) = (bytemuck::cast_slice(&values), values.clone());
    match task {
        Task::Cpu(work) => {
            let (mut indices, mut scratch) = (vec![0; values.len()], vec![0; values.len()]);
            least(|| on_cpu(work, &values, side, (&mut out, &mut indices, &mut scratch)))
        }
        Task::Gpu(work) => {
            let layout = Layout::contiguous(&[side, side])?;
            let matrix = Tensor { buffer: stream.upload(bytes, WORD)?, dtype: DType::F32, layout };
            let calls = || (0..CALLS).try_for_each(|_| on_gpu(stream, work, &matrix));
            least(|| calls().and_then(|()| stream.finish())).map(|time| time / CALLS as f64)
        }
        Task::Upload => least(|| stream.upload(bytes, WORD).and_then(|_| stream.finish())),
        Task::Download => {
            let piece = [stream.piece(&stream.upload(bytes, WORD)?, 0..out.len(), WORD)?];
            least(|| {
                stream.download(&piece, |_, words| {
                    copy::receive(words, bytemuck::cast_slice_mut(&mut out));
                    Ok(())
                })
            })
        }
    }
}

/// The first try also compiles pipelines and allocates buffers.
fn least(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..TRIES).try_fold(f64::INFINITY, |least, _| {
        let start = Instant::now();
        work().map(|()| least.min(start.elapsed().as_secs_f64()))
    })
}

fn on_cpu(
    work: Work,
    values: &[f32],
    side: usize,
    (out, indices, scratch): (&mut [f32], &mut [i64], &mut [u32]),
) -> Result<()> {
    let (shape, row) = (&[side, side], &[values.len()]);
    let matrix = &tensor::Tensor::new(black_box(values), shape)?;
    match work {
        Work::Arithmetic => elementwise::mul(matrix, matrix, &mut TensorMut::new(out, shape)?),
        Work::Function => {
            let out = &mut TensorMut::new(out, shape)?;
            elementwise::map::<F32, functions::Exp>(&[matrix.into()], &[], out)
        }
        Work::Reduction => {
            let out = &mut TensorMut::new(&mut out[..side], &[side])?;
            reduction::sum(matrix, Dims::new([1], 2)?, out)
        }
        Work::Softmax => reduction::softmax(matrix, 1, &mut TensorMut::new(out, shape)?),
        Work::Order => {
            let (out, indices) =
                (&mut TensorMut::new(out, row)?, &mut TensorMut::new(indices, row)?);
            let input = &tensor::Tensor::new(values, row)?;
            order::sort(input, 0, Direction::Ascending, out, indices, scratch)
        }
        Work::Product => nn::matmul::<F32>(matrix, matrix, None, &mut TensorMut::new(out, shape)?),
    }?;
    black_box(out);
    Ok(())
}

fn on_gpu(stream: &Stream, work: Work, matrix: &Tensor) -> Result<()> {
    let bias = &Bias { tensor: None, alpha: 1.0, beta: 1.0 };
    match work {
        Work::Arithmetic => {
            stream.map_f32(Function::Mul, &[matrix.into(), matrix.into()]).map(drop)
        }
        Work::Function => stream.map_f32(Function::Exp, &[matrix.into()]).map(drop),
        Work::Reduction => {
            stream.reduce(Folding::new(Fold::Sum, DType::F32), matrix, Dims::new([1], 2)?).map(drop)
        }
        Work::Softmax => stream.softmax(matrix, Dims::new([1], 2)?, false).map(drop),
        Work::Order => {
            stream.sort(&matrix.reshaped(&[matrix.numel()])?, false, matrix.numel()).map(drop)
        }
        Work::Product => stream.matmul(matrix, matrix, bias).map(drop),
    }
}
