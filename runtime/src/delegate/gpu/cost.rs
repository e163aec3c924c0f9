//! Estimates what a run of instructions takes on the CPU and on the GPU, from [measured](super::probe) paces.

use std::collections::HashMap;

use crate::TensorInfo;
use crate::ops::Result;

/// Kinds of work that go at paces of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// Cheap elementwise operators and copies. The unit is an element, as it is for the next two.
    Arithmetic,
    /// Those with an exponential or a logarithm.
    Function,
    Reduction,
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

/// How often something is done, and its units in all.
#[derive(Clone, Copy, Default)]
struct Amount {
    times: f64,
    units: f64,
}

impl Amount {
    fn add(&mut self, units: f64) {
        (self.times, self.units) = (self.times + 1.0, self.units + units);
    }
}

/// All that a run does.
#[derive(Default)]
pub struct Load {
    work: HashMap<Work, Amount>,
    uploaded_bytes: f64,
    downloaded_bytes: f64,
}

impl Work {
    pub const ALL: [Self; 5] =
        [Self::Arithmetic, Self::Function, Self::Reduction, Self::Order, Self::Product];

    /// The units of a call with these tensors, of which the outputs come last.
    pub fn units(self, operator: &str, tensors: &[TensorInfo<'_>]) -> f64 {
        let numel = |tensor: &TensorInfo<'_>| tensor.numel() as f64;
        let size = |size: Option<&u32>| size.map_or(1.0, |&size| f64::from(size.max(1)));
        match (self, tensors) {
            (Self::Order, [input, ..]) => Self::sorting(input.numel()),
            // A transposed convolution has its input channels first, and so counts its inputs.
            (Self::Product, [input, weight, .., out]) if operator.contains("convolution") => {
                let is_plain = weight.sizes.first() == out.sizes.get(1);
                numel(if is_plain { out } else { input }) * numel(weight)
                    / size(weight.sizes.first())
            }
            (Self::Product, [_, left, _, out]) if operator.contains("addmm") => {
                numel(out) * size(left.sizes.last())
            }
            (Self::Product, [left, .., out]) => numel(out) * size(left.sizes.last()),
            _ => tensors.iter().map(numel).fold(0.0, f64::max),
        }
    }

    /// The units of sorting so many elements.
    pub fn sorting(elements: usize) -> f64 {
        elements as f64 * (elements.max(2) as f64).log2()
    }
}

impl Load {
    pub fn compute(&mut self, work: Work, units: f64) {
        self.work.entry(work).or_default().add(units);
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
        for (&work, amount) in &self.work {
            saved += pace(Task::Cpu(work))?.per_unit * amount.units;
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
        let work = self.work.iter().map(|(&work, &amount)| (Task::Gpu(work), amount));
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
        let mut load = Load::default();
        (0..calls).for_each(|_| load.compute(Work::Arithmetic, len.into()));
        load.upload(&floats(&[len]));
        load.download(&floats(&[len]));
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
            let tensors = Vec::from_iter(sizes.iter().map(|sizes| floats(sizes)));
            assert_eq!(Work::Product.units(operator, &tensors), expected, "{sizes:?}");
        }
    }
}
