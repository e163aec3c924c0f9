//! What the pass knows of a tensor of the original program.

use std::cell::RefCell;
use std::rc::Rc;

use super::constant::{Constant, numbers};
use super::emit::{Emitter, View, stored};
use super::grid::{Grid, Target, all_codes};
use super::strides::Strides;
use crate::DType;
use crate::ir::Tensor;

/// The most calls between an operation and its `quantize`. It bounds the recursion.
const MAX_DEPTH: usize = 64;

#[derive(Clone)]
pub enum Form {
    Constant(Constant),
    Coded(Coded),
    Pending(Pending),
    Masked(Masked),
}

/// Each element is a function of one code, as after a `dequantize`.
#[derive(Clone)]
pub struct Coded {
    pub view: View,
    /// The element for each code from the least on, in any dtype.
    pub table: Tensor,
    /// A grid that the elements may lie on: that of the last `dequantize`.
    pub grid: Option<Grid>,
}

/// `gain * x + offset`.
#[derive(Clone, Copy, PartialEq)]
pub struct Affine {
    pub gain: f64,
    pub offset: f64,
}

/// Emits an operation for a target. An [`Affine`] for each channel follows the operation, unless
/// there is none at all.
type Emit = dyn Fn(&mut Emitter, Target, &[Affine]) -> Option<View>;

/// An operation that waits for a `quantize` to give it the scale of its result.
#[derive(Clone)]
pub struct Pending {
    pub sizes: Vec<usize>,
    /// The dimension along which it can take in a gain and an offset for each position.
    pub channel_dim: Option<usize>,
    /// If all that it does is to multiply the channels of a tensor: that tensor, and the factors.
    pub factors: Option<Rc<(Coded, Vec<f64>)>>,
    depth: usize,
    emit: Rc<Emit>,
    emitted: Rc<RefCell<Vec<(Target, View)>>>,
}

/// Scores of which some are replaced by, or lowered to, a value that a softmax gives no weight.
#[derive(Clone)]
pub struct Masked {
    pub scores: Coded,
    /// Positive where a score is hidden, and else 0. It has the sizes of the scores.
    pub mask: View,
    pub hidden_rows: HiddenRows,
}

pub use rushlight_kernels::quantized::HiddenRows;

/// Codes with their grid, as a kernel takes them.
#[derive(Clone)]
pub struct Operand {
    pub view: View,
    pub grid: Grid,
}

/// A change of strides that only moves elements.
pub type Change = Rc<dyn Fn(&Strides) -> Option<Strides>>;

impl Affine {
    pub const IDENTITY: Self = Self { gain: 1.0, offset: 0.0 };

    /// This, and then the one of `later` for `channel`, if there is one.
    pub fn then(self, later: &[Self], channel: usize) -> Self {
        let Self { gain, offset } = later.get(channel).copied().unwrap_or(Self::IDENTITY);
        Self { gain: gain * self.gain, offset: gain * self.offset + offset }
    }

    /// Likewise for each channel.
    pub fn each_then(all: &[Self], later: &[Self]) -> Vec<Self> {
        all.iter().enumerate().map(|(channel, it)| it.then(later, channel)).collect()
    }
}

impl Coded {
    /// Codes that are themselves the elements: int8, uint8, bool or int16.
    pub fn plain(view: View, dtype: DType) -> Option<Self> {
        let entry = |code: i16| if dtype == DType::Bool { (code != 0).into() } else { code };
        let entries = Vec::from_iter(all_codes(dtype).map(entry));
        Some(Self { view, table: stored(dtype, &[entries.len()], &entries)?, grid: None })
    }

    /// The same codes, which stand for these floats.
    pub fn of_floats(view: View, values: impl Iterator<Item = f64>, grid: Option<Grid>) -> Self {
        let values = Vec::from_iter(values.map(|value| value as f32));
        Self { view, table: Tensor::of(&[values.len() as i32], &values), grid }
    }

    pub fn with(&self, view: View) -> Self {
        Self { view, ..self.clone() }
    }

    /// The table as numbers.
    pub fn values(&self) -> Option<Vec<f64>> {
        numbers(self.table.dtype, self.table.data.as_ref()?)
    }
}

impl From<Operand> for Coded {
    fn from(Operand { view, grid }: Operand) -> Self {
        Self::of_floats(view, all_codes(grid.dtype).map(|code| grid.real(code)), Some(grid))
    }
}

impl Operand {
    /// Its codes on another grid.
    pub fn quantize(self, emitter: &mut Emitter, target: Target) -> Option<View> {
        Form::Coded(self.into()).quantize(emitter, target)
    }

    /// The same elements exactly, in int16.
    pub fn in_int16(&self, emitter: &mut Emitter) -> Option<Self> {
        if self.grid.is_int16() {
            return Some(self.clone());
        }
        let grid = self.grid.in_int16();
        Some(Self { view: self.clone().quantize(emitter, grid.into())?, grid })
    }
}

/// Runs an `operation` whose operands and target have one dtype. If any is int16 it runs in int16, with a
/// conversion for each operand of int8, and one for such a target.
pub fn in_one_dtype<const N: usize>(
    emitter: &mut Emitter,
    operands: [&Operand; N],
    target: Target,
    operation: impl FnOnce(&mut Emitter, [Operand; N], Target) -> Option<View>,
) -> Option<View> {
    if !needs_int16(&operands, target) {
        return operation(emitter, operands.map(Operand::clone), target);
    }
    let operands = operands.iter().map(|it| it.in_int16(emitter)).collect::<Option<Vec<_>>>()?;
    let inner = target.in_int16();
    let view = operation(emitter, operands.try_into().ok()?, inner)?;
    if inner == target {
        Some(view)
    } else {
        Operand { view, grid: inner.grid }.quantize(emitter, target)
    }
}

/// Whether an operation has to run in int16.
pub fn needs_int16(operands: &[&Operand], target: Target) -> bool {
    target.grid.is_int16() || operands.iter().any(|it| it.grid.is_int16())
}

impl Pending {
    /// An operation that takes in a gain and an offset for each position along `channel_dim`.
    pub fn with_channels(
        sizes: &[usize],
        channel_dim: Option<usize>,
        emit: impl Fn(&mut Emitter, Target, &[Affine]) -> Option<View> + 'static,
    ) -> Self {
        let (emit, emitted) = (Rc::new(emit), Rc::default());
        let channel_dim = channel_dim.filter(|&dim| dim < sizes.len());
        Self { sizes: sizes.to_vec(), channel_dim, factors: None, depth: 0, emit, emitted }
    }

    pub fn new(
        sizes: &[usize],
        emit: impl Fn(&mut Emitter, Target) -> Option<View> + 'static,
    ) -> Self {
        Self::with_channels(sizes, None, move |emitter, target, _| emit(emitter, target))
    }

    /// Notes that it emits `sources` in turn, and refuses too long a row of such operations.
    pub fn after(self, sources: &[Form]) -> Option<Form> {
        let depth = |form: &Form| if let Form::Pending(it) = form { it.depth + 1 } else { 0 };
        let depth = sources.iter().map(depth).max().unwrap_or(0);
        (depth <= MAX_DEPTH).then_some(Form::Pending(Self { depth, ..self }))
    }

    pub fn emit(&self, emitter: &mut Emitter, target: Target, affines: &[Affine]) -> Option<View> {
        emitter.graph.budget.spend(1000 + self.emitted.borrow().len() as u64)?;
        let known = self.emitted.borrow().iter().find(|it| it.0 == target).cloned();
        if let Some((_, view)) = known.filter(|_| affines.is_empty()) {
            return Some(view);
        }
        // An operation that has only an int8 form ends here with an int16 target, and stays in float.
        let view = (self.emit)(emitter, target, affines)
            .filter(|it| it.sizes() == self.sizes && emitter.dtype(it) == target.grid.dtype)?;
        self.emitted.borrow_mut().extend(affines.is_empty().then(|| (target, view.clone())));
        Some(view)
    }

    /// With one more gain and offset for each of its channels.
    pub fn then(&self, affines: Vec<Affine>) -> Option<Form> {
        let inner = self.clone();
        let outer =
            Self::with_channels(&self.sizes, self.channel_dim, move |emitter, target, later| {
                inner.emit(emitter, target, &Affine::each_then(&affines, later))
            });
        outer.after(&[Form::Pending(self.clone())])
    }
}

impl Form {
    pub fn sizes(&self) -> Vec<usize> {
        match self {
            Self::Constant(constant) => constant.strides.sizes(),
            Self::Coded(coded) | Self::Masked(Masked { scores: coded, .. }) => coded.view.sizes(),
            Self::Pending(pending) => pending.sizes.clone(),
        }
    }

    /// The values that its elements can have: those of a constant, or of a table.
    pub fn possible_values(&self, emitter: &Emitter) -> Option<Vec<f64>> {
        match self {
            Self::Constant(it) => it.with(it.strides.unexpanded()).numbers(&emitter.graph.budget),
            Self::Coded(coded) => coded.values(),
            _ => None,
        }
    }

    /// The codes of its elements on a target.
    pub fn quantize(&self, emitter: &mut Emitter, target: Target) -> Option<View> {
        let codes = |values: Vec<f64>| Vec::from_iter(values.into_iter().map(|it| target.code(it)));
        let dtype = target.grid.dtype;
        match self {
            Self::Constant(constant) => {
                store(emitter, constant, |values| Some((dtype, codes(values))))
            }
            Self::Coded(coded) if emitter.dtype(&coded.view) == DType::I16 => {
                let positions =
                    Vec::from_iter(coded.values()?.into_iter().map(|it| target.position(it)));
                emitter.follow(&coded.view, &positions, dtype)
            }
            Self::Coded(coded) => emitter.look_up(&coded.view, &codes(coded.values()?), dtype),
            Self::Pending(pending) => pending.emit(emitter, target, &[]),
            Self::Masked(_) => None,
        }
    }

    /// Its elements exactly, as codes on some grid.
    pub fn operand(&self, emitter: &mut Emitter) -> Option<Operand> {
        self.operand_within(emitter, 0.0, DType::I8)
    }

    /// As [`operand`](Self::operand), but each element may move by `tolerance`, to a grid of `dtype`.
    pub fn operand_within(
        &self,
        emitter: &mut Emitter,
        tolerance: f64,
        dtype: DType,
    ) -> Option<Operand> {
        let fit = |values: &[f64], known: Option<Grid>| {
            // A negation or an absolute value keeps the scale, and needs another zero point.
            let moved =
                known.filter(|it| !it.is_int16()).and_then(|it| Grid::reaching(values, it.scale));
            let rounded = (tolerance > 0.0).then(|| Grid::covering(values, dtype)).flatten();
            let mut grids = [(known, 0.0), (moved, 0.0), (rounded, tolerance)].into_iter();
            grids.find_map(|(grid, tolerance)| Some((grid?, grid?.codes(values, tolerance)?)))
        };
        match self {
            Self::Constant(constant) if constant.dtype == DType::F32 => {
                let mut grid = None;
                let view = store(emitter, constant, |values| {
                    let (fitted, codes) = fit(&values, constant.grid)?;
                    grid = Some(fitted);
                    Some((fitted.dtype, codes))
                })?;
                Some(Operand { view, grid: grid? })
            }
            Self::Coded(coded) if coded.table.dtype == DType::F32 => {
                let values = coded.values()?;
                let own = emitter.dtype(&coded.view);
                let straight = Grid::through(&values, own);
                let known = coded.grid.filter(|&it| straight.is_none_or(|own| own.matches(it)));
                // After a conversion, the values lie on the grid that they were converted to.
                let converted =
                    coded.grid.filter(|it| it.dtype != own).and_then(|it| fit(&values, Some(it)));
                let (grid, table) = converted.or_else(|| fit(&values, known.or(straight)))?;
                Some(Operand { view: emitter.look_up(&coded.view, &table, grid.dtype)?, grid })
            }
            _ => None,
        }
    }

    /// The same elements, with no larger one for a smaller code. Then a maximum can compare codes.
    pub fn in_rising_codes(&self, emitter: &mut Emitter) -> Option<Self> {
        let Self::Coded(coded) = self else { return Some(self.clone()) };
        let values = coded.values()?;
        if values.is_sorted() {
            return Some(self.clone());
        } else if let Some(operand) = self.operand(emitter) {
            return Some(Self::Coded(operand.into()));
        } else if coded.table.dtype != DType::F32
            || emitter.dtype(&coded.view) != DType::I8
            || values.iter().any(|value| value.is_nan())
        {
            return None;
        }
        // Each code becomes the rank of its value.
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let rank = |value: &f64| sorted.partition_point(|other| other < value) as i16 - 128;
        let view =
            emitter.look_up(&coded.view, &Vec::from_iter(values.iter().map(rank)), DType::I8)?;
        Some(Self::Coded(Coded::of_floats(view, sorted.into_iter(), None)))
    }

    /// With its elements moved.
    pub fn moved(&self, emitter: &mut Emitter, change: Change) -> Option<Self> {
        Some(match self {
            Self::Constant(constant) => {
                Self::Constant(constant.moved(&*change, &emitter.graph.budget)?)
            }
            Self::Coded(coded) => Self::Coded(coded.with(emitter.moved(&coded.view, &*change)?)),
            Self::Masked(Masked { scores, mask, hidden_rows }) => Self::Masked(Masked {
                scores: scores.with(emitter.moved(&scores.view, &*change)?),
                mask: emitter.moved(mask, &*change)?,
                hidden_rows: *hidden_rows,
            }),
            Self::Pending(inner) => {
                let strides = change(&Strides::row_major(&inner.sizes))?;
                let (sizes, inner) = (strides.sizes(), inner.clone());
                // A linear layer's bias may be added after its rows are reshaped.
                let keeps_rows = inner.channel_dim.is_some_and(|dim| dim + 1 == inner.sizes.len())
                    && sizes.last() == inner.sizes.last()
                    && strides.is_row_major()
                    && strides.numel() == inner.sizes.iter().product();
                let channel_dim = keeps_rows.then(|| sizes.len() - 1);
                let outer =
                    Pending::with_channels(&sizes, channel_dim, move |emitter, target, affines| {
                        let view = inner.emit(emitter, target, affines)?;
                        emitter.moved(&view, &*change)
                    });
                outer.after(std::slice::from_ref(self))?
            }
        })
    }
}

/// Stores the codes that `encode` gives for a constant's elements, once for all that it repeats.
pub fn store(
    emitter: &mut Emitter,
    constant: &Constant,
    encode: impl FnOnce(Vec<f64>) -> Option<(DType, Vec<i16>)>,
) -> Option<View> {
    let distinct = constant.with(constant.strides.unexpanded());
    let (dtype, codes) = encode(distinct.numbers(&emitter.graph.budget)?)?;
    let view = emitter.constant(dtype, &distinct.strides.sizes(), &codes)?;
    Some(view.with(view.strides.expand(&constant.strides.sizes())?))
}
