//! Estimates what a run of instructions takes on the CPU and on the GPU, from [measured](super::probe) paces.

use std::collections::HashMap;

use rushlight_kernels::tensor::resolve_dim;

use crate::TensorInfo;
use crate::ops::Result;

/// Kinds of work that go at paces of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// Cheap elementwise operators and copies. The unit is an element, as it is for the next three.
    Arithmetic,
    /// Those with an exponential or a logarithm.
    Function,
    Reduction,
    Softmax,
    /// Sorting. The unit is an element times the logarithm of their number.
    Order,
    /// The unit is a multiply-accumulate.
    Product,
}

/// Something whose pace can be measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    Cpu(Work),
    Gpu(Work),
    /// The unit is a byte.
    Upload,
    /// Likewise. Its fixed time is a round trip.
    Download,
}

/// Seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    pub fixed: f64,
    pub per_unit: f64,
}

/// A call, as far as its time depends on it.
pub struct Job<'a> {
    pub operator: &'a str,
    pub inputs: &'a [TensorInfo<'a>],
    pub outputs: &'a [TensorInfo<'a>],
    /// The dimension that it sorts along, if it is `sort` or `topk`.
    pub dim: Option<i64>,
}

/// How often something is done, and its units in all.
#[derive(Clone, Copy, Default)]
struct Amount {
    times: f64,
    units: f64,
}

/// All that a run does.
#[derive(Default)]
pub struct Load {
    /// The units of each kind of work on the CPU, and its amount on the GPU.
    work: HashMap<Work, (f64, Amount)>,
    uploaded_bytes: f64,
    downloaded_bytes: f64,
}

impl Work {
    pub const ALL: [Self; 6] = [
        Self::Arithmetic,
        Self::Function,
        Self::Reduction,
        Self::Softmax,
        Self::Order,
        Self::Product,
    ];

    /// The units of `job` on the CPU, and on the GPU.
    fn units(self, job: &Job<'_>) -> [f64; 2] {
        let numel = |tensor: &TensorInfo<'_>| tensor.numel() as f64;
        let size = |size: Option<&u32>| size.map_or(1.0, |&size| f64::from(size.max(1)));
        let both = match (self, job.inputs, job.outputs) {
            (Self::Order, [input, ..], [out, ..]) => {
                let all = Self::sorting(input.numel());
                let Some(dim) = job.dim else { return [all; 2] };
                // The CPU sorts each line apart, and only what it keeps. The GPU is charged for
                // one sort of everything, which overestimates a `topk`.
                let line = resolve_dim(dim, out.rank()).ok().and_then(|dim| out.sizes.get(dim));
                return [numel(input).max(numel(out) * size(line).log2()), all];
            }
            // A transposed convolution has its input channels first, and so counts its inputs.
            (Self::Product, [input, weight, ..], [out]) if job.operator.contains("convolution") => {
                let is_plain = weight.sizes.first() == out.sizes.get(1);
                numel(if is_plain { out } else { input }) * numel(weight)
                    / size(weight.sizes.first())
            }
            (Self::Product, [_, left, _], [out]) if job.operator.contains("addmm") => {
                numel(out) * size(left.sizes.last())
            }
            (Self::Product, [left, ..], [out]) => numel(out) * size(left.sizes.last()),
            // A slice reads only what it gives.
            (Self::Arithmetic, _, outputs) => outputs.iter().map(numel).sum(),
            (_, inputs, outputs) => inputs.iter().chain(outputs).map(numel).fold(0.0, f64::max),
        };
        [both; 2]
    }

    /// The units of sorting so many elements.
    pub fn sorting(elements: usize) -> f64 {
        elements as f64 * (elements.max(2) as f64).log2()
    }
}

impl Load {
    pub fn compute(&mut self, work: Work, job: &Job<'_>) {
        let ([cpu, gpu], (on_cpu, on_gpu)) = (work.units(job), self.work.entry(work).or_default());
        *on_cpu += cpu;
        *on_gpu = Amount { times: on_gpu.times + 1.0, units: on_gpu.units + gpu };
    }

    pub fn upload(&mut self, tensor: &TensorInfo<'_>) {
        self.uploaded_bytes += tensor.byte_len() as f64;
    }

    pub fn download(&mut self, tensor: &TensorInfo<'_>) {
        self.downloaded_bytes += tensor.byte_len() as f64;
    }

    /// The share of its tensors' sizes from which the GPU is quicker, unless it is slower even at their
    /// whole sizes. It asks for no pace of the GPU that cannot change the answer, since those take long.
    pub fn break_even(&self, pace: &impl Fn(Task) -> Result<Pace>) -> Result<Option<f64>> {
        // What the GPU takes whatever the sizes, and what it saves on the rest.
        let (mut fixed, mut saved) = (0.0, 0.0);
        for (&work, (units, _)) in &self.work {
            saved += pace(Task::Cpu(work))?.per_unit * units;
        }
        // A run costs a round trip even if it leaves nothing. Its results share it, and small uploads
        // go together.
        let transfers = [
            (Task::Download, Amount { times: 1.0, units: self.downloaded_bytes }),
            (
                Task::Upload,
                Amount { times: self.uploaded_bytes.min(1.0), units: self.uploaded_bytes },
            ),
        ];
        let work = self.work.iter().map(|(&work, &(_, amount))| (Task::Gpu(work), amount));
        for (task, amount) in transfers.into_iter().chain(work) {
            if saved <= fixed {
                return Ok(None);
            }
            let pace = pace(task)?;
            fixed += pace.fixed * amount.times;
            saved -= pace.per_unit * amount.units;
        }
        Ok((saved > fixed).then_some(fixed / saved))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use rushlight_kernels::tensor::DType;

    use super::*;

    fn floats(sizes: &[u32]) -> TensorInfo<'_> {
        TensorInfo::new(DType::F32, sizes).unwrap()
    }

    /// A card a hundred times as quick as the CPU, behind a bus of 4 GB/s and a round trip of 100 µs.
    fn card(task: Task) -> Result<Pace> {
        let (fixed, per_unit) = match task {
            Task::Cpu(_) => (0.0, 1e-9),
            Task::Gpu(_) => (10e-6, 1e-11),
            Task::Upload => (40e-6, 0.25e-9),
            Task::Download => (100e-6, 0.25e-9),
        };
        Ok(Pace { fixed, per_unit })
    }

    /// So many elementwise calls, one after the other, on so many floats.
    fn chain(calls: usize, len: u32) -> Load {
        let (mut load, sizes) = (Load::default(), [len]);
        let vector = [floats(&sizes)];
        let job = Job { operator: "aten::neg.out", inputs: &vector, outputs: &vector, dim: None };
        (0..calls).for_each(|_| load.compute(Work::Arithmetic, &job));
        load.upload(&vector[0]);
        load.download(&vector[0]);
        load
    }

    #[test]
    fn a_run_has_to_pay_for_its_transfers_and_its_round_trip() {
        let break_even = |calls, len| chain(calls, len).break_even(&card).unwrap();
        // Moving a float there and back takes as long as two calls on the CPU.
        assert_eq!(break_even(2, 100_000_000), None);
        // Ten calls save 7.9 ns a float, and have 240 µs to make up.
        assert_eq!(break_even(10, 30_000), None);
        let share = break_even(10, 1_000_000).unwrap();
        assert!((share - 240.0 / 7900.0).abs() < 1e-9, "{share}");
    }

    #[test]
    fn a_tiny_run_measures_no_shader() {
        let asked = RefCell::new(Vec::new());
        let pace = |task| card(task).inspect(|_| asked.borrow_mut().push(task));
        assert_eq!(chain(3, 100).break_even(&pace), Ok(None));
        assert_eq!(asked.into_inner(), [Task::Cpu(Work::Arithmetic), Task::Download]);
    }

    #[test]
    fn products_count_their_multiplications() {
        let cases: [(&str, &[&[u32]], f64); 5] = [
            ("aten::bmm.out", &[&[2, 3, 5], &[2, 5, 7], &[2, 3, 7]], 210.0),
            ("aten::addmm.out", &[&[7], &[3, 5], &[5, 7], &[3, 7]], 105.0),
            ("aten::linear.out", &[&[3, 5], &[7, 5], &[7], &[3, 7]], 105.0),
            ("aten::convolution.out", &[&[1, 4, 9], &[6, 2, 3], &[1, 6, 7]], 252.0),
            ("aten::convolution.out", &[&[1, 4, 9], &[4, 6, 2], &[6], &[1, 6, 18]], 432.0),
        ];
        for (operator, sizes, expected) in cases {
            assert_eq!(units(Work::Product, operator, sizes, None), [expected; 2], "{sizes:?}");
        }
    }

    #[test]
    fn the_cpu_pays_only_for_what_it_keeps() {
        let matrix: &[u32] = &[4096, 256];
        let select = units(Work::Arithmetic, "aten::select_copy.int_out", &[matrix, &[256]], None);
        assert_eq!(select, [256.0; 2]);
        // Comparisons for each element: a line of 2^8 or 2^12, the best four, and all 2^20.
        let cases = [(Some(-1), matrix, 8.0), (Some(0), matrix, 12.0), (Some(1), &[4096, 4], 1.0)];
        for (dim, out, each) in cases.into_iter().chain([(None, matrix, 20.0)]) {
            let found = units(Work::Order, "", &[matrix, out], dim).map(|it| it / 1_048_576.0);
            assert_eq!(found, [each, 20.0], "{dim:?}");
        }
    }

    /// The last of `sizes` are those of the output.
    fn units(work: Work, operator: &str, sizes: &[&[u32]], dim: Option<i64>) -> [f64; 2] {
        let tensors = Vec::from_iter(sizes.iter().map(|sizes| floats(sizes)));
        let (inputs, outputs) = tensors.split_at(tensors.len() - 1);
        work.units(&Job { operator, inputs, outputs, dim })
    }
}
