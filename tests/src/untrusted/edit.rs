//! Edits that keep a program well formed, so that its wrong arguments reach the kernels.

use arbitrary::{Result, Unstructured};
use fastrand::Rng;
use rushlight::ops;
use rushlight::tensor::{DType, DTypes};
use rushlight_compiler::{AlignedBytes, ValueId};

use super::Seed;
use super::exercise::first_outputs;
use super::sketch::{Draft, Item, Sketch, Step, Storage};

const MAX_EDITS: usize = 8;
/// Elements that a loosened output has room for.
const ROOM: i32 = 1024;

#[rustfmt::skip]
const INTS: &[i64] = &[
    0, 1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 30, 31, 32, 33, 63, 64, 127, 128, 255, 256,
    -1, -2, -3, -4, -5, -31, -32, -33, -64, -128, -129,
    1 << 15, (1 << 16) - 1, 1 << 16, 1 << 30, (1 << 31) - 1, 1 << 31, -(1 << 31), (1 << 32) - 1,
    1 << 32, (1 << 32) + 1, 1 << 62, i64::MAX - 1, i64::MAX, i64::MIN, i64::MIN + 1,
];
#[rustfmt::skip]
const FLOATS: &[f64] = &[
    0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 3.0, 1e-9, 1e-40, 5e-324, 3e9, -3e9, 1e19, 1e38, 1e300,
    f64::INFINITY, f64::NEG_INFINITY, f64::NAN,
];
/// The large ones are valid beside a size of zero.
const SIZES: &[i32] = &[0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 257, 1 << 16, i32::MAX, -1];

type Edit = fn(&mut Sketch, &mut Unstructured<'_>) -> Result<()>;

/// An edit that stands here twice is chosen twice as often.
#[rustfmt::skip]
const EDITS: &[Edit] = &[
    set_scalar, set_scalar, set_scalar, set_scalar, set_elements, set_elements, set_list_length,
    rename_size, rename_size, hollow, rename_dtype, set_size, set_rank, set_dtype, set_dim_order,
    set_storage, replace_item, set_argument, set_operator, add_step,
];

/// A bundle made from one of `seeds` by the edits that `choices` spells. It expects no outputs.
pub fn edited(seeds: &[&Seed], choices: &[u8]) -> AlignedBytes {
    sketch(seeds, choices).1.build(&[])
}

/// As [`edited`], expecting the outputs that it gives on the host, if it gives any.
///
/// An optimized seed expects none. An edit can set its weights at odds with their folded sums, or
/// read bytes that were a kernel's scratch, and either result depends on the core.
pub fn edited_with_outputs(seeds: &[&Seed], choices: &[u8]) -> AlignedBytes {
    let (seed, sketch) = sketch(seeds, choices);
    let bare = sketch.build(&[]);
    if seed.is_optimized() {
        return bare;
    }
    sketch.build(&first_outputs(&bare).unwrap_or_default())
}

/// Enough random choices for any edits.
pub fn choices(rng: &mut Rng) -> [u8; 64] {
    std::array::from_fn(|_| rng.u8(..))
}

fn sketch<'a>(seeds: &[&'a Seed], choices: &[u8]) -> (&'a Seed, Sketch) {
    let choices = &mut Unstructured::new(choices);
    let seed = *choices.choose(seeds).unwrap();
    let mut sketch = Sketch::of(seed.bundle());
    let [loose, edits] = choices.arbitrary::<[u8; 2]>().unwrap_or_default().map(usize::from);
    // Few edits are the likeliest to get past every check but the missing one.
    for _ in 0..=(edits % MAX_EDITS).min(edits / MAX_EDITS % MAX_EDITS) {
        // An edit fails where the sketch has nothing of the kind that it changes.
        _ = choices.choose(EDITS).and_then(|edit| edit(&mut sketch, choices));
    }
    if loose % 2 == 1 {
        sketch.loosen();
    }
    (seed, sketch)
}

fn one_of<T>(items: impl IntoIterator<Item = T>, choices: &mut Unstructured<'_>) -> Result<T> {
    let mut items = Vec::from_iter(items);
    Ok(items.swap_remove(choices.choose_index(items.len())?))
}

fn draft(item: &mut Item) -> Option<&mut Draft> {
    if let Item::Tensor(draft) = item { Some(draft) } else { None }
}

impl Sketch {
    /// The method's values, and those of the case.
    fn all_items(&mut self) -> impl Iterator<Item = &mut Item> {
        self.items.iter_mut().chain(self.inputs.iter_mut().map(|(_, given)| given))
    }

    fn drafts(&mut self) -> impl Iterator<Item = &mut Draft> {
        self.all_items().filter_map(draft)
    }

    fn any_value(&self, choices: &mut Unstructured<'_>) -> Result<ValueId> {
        Ok(ValueId(choices.choose_index(self.items.len())? as i32))
    }

    fn add(&mut self, item: Item) -> ValueId {
        self.items.push(item);
        ValueId(self.items.len() as i32 - 1)
    }

    /// Gives up the memory plan, which does not fit tensors of other sizes.
    fn replan(&mut self) {
        let placed = self.drafts().filter(|draft| matches!(draft.storage, Storage::At(..)));
        placed.for_each(|draft| draft.storage = Storage::Own);
    }

    /// Changes a size wherever it stands, so that shapes still agree.
    fn rename_size(&mut self, new: i32, choices: &mut Unstructured<'_>) -> Result<()> {
        self.replan();
        let old = *one_of(self.drafts().flat_map(|draft| &draft.sizes), choices)?;
        let in_scalars = choices.arbitrary()?;
        for item in self.all_items() {
            match item {
                Item::Tensor(Draft { sizes, .. }) => {
                    sizes.iter_mut().filter(|size| **size == old).for_each(|size| *size = new);
                }
                Item::Int(value) if in_scalars && *value == i64::from(old) => *value = new.into(),
                _ => {}
            }
        }
        Ok(())
    }

    /// Changes one tensor, and for an input also what the case gives it.
    fn change_tensor(
        &mut self,
        choices: &mut Unstructured<'_>,
        change: impl Fn(&mut Draft),
    ) -> Result<()> {
        self.replan();
        let drafts = (0..).zip(&mut self.items).filter_map(|(at, item)| Some((at, draft(item)?)));
        let (index, chosen) = one_of(drafts, choices)?;
        change(chosen);
        let given = self.inputs.iter_mut().filter(|(input, _)| input.0 == index);
        given.filter_map(|(_, given)| draft(given)).for_each(change);
        Ok(())
    }

    /// Lets every computed tensor take any small shape, so that no kernel stops at its output's.
    fn loosen(&mut self) {
        self.replan();
        for (index, item) in (0..).zip(&mut self.items) {
            if let Item::Tensor(draft @ Draft { data: None, .. }) = item
                && !self.inputs.iter().any(|(input, _)| input.0 == index)
            {
                draft.dynamic = true;
                draft.sizes.iter_mut().for_each(|size| *size = (*size).clamp(1, 32));
                let numel = draft.sizes.iter().copied().fold(1, i32::saturating_mul);
                draft.sizes.iter_mut().take(1).for_each(|size| *size *= (ROOM / numel).max(1));
            }
        }
    }
}

fn set_scalar(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let is_scalar = |item: &&mut Item| {
        matches!(item, Item::Int(_) | Item::Float(_) | Item::Bool(_) | Item::Floats(_))
    };
    match one_of(sketch.all_items().filter(is_scalar), choices)? {
        Item::Int(value) => *value = *choices.choose(INTS)?,
        Item::Float(value) => *value = *choices.choose(FLOATS)?,
        Item::Bool(value) => *value ^= true,
        Item::Floats(values) => *one_of(values, choices)? = *choices.choose(FLOATS)?,
        _ => {}
    }
    Ok(())
}

/// Sets one element of a constant or an input, or all of them.
fn set_elements(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let filled = sketch.drafts().filter_map(|draft| Some((draft.dtype, draft.data.as_mut()?)));
    let (dtype, data) = one_of(filled, choices)?;
    let bits = match dtype {
        DType::F32 => (*choices.choose(FLOATS)? as f32).to_bits().into(),
        DType::F64 => choices.choose(FLOATS)?.to_bits(),
        _ => *choices.choose(INTS)? as u64,
    };
    let element = &bits.to_le_bytes()[..dtype.width().min(8)];
    // Packed constants begin with their layer's geometry, so the first elements matter most.
    let Some(reach) = *choices.choose(&[None, Some(24), Some(usize::MAX)])? else {
        *data = element.to_vec();
        return Ok(());
    };
    one_of(data.chunks_exact_mut(element.len()).take(reach), choices)?.copy_from_slice(element);
    Ok(())
}

fn set_list_length(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let (len, int) = (*choices.choose(&[0, 1, 2, 3, 4, 6, 17])?, *choices.choose(INTS)?);
    let int = sketch.add(Item::Int(int));
    let is_list = |item: &&mut Item| {
        matches!(item, Item::Ints(_) | Item::Floats(_) | Item::Bools(_) | Item::Tensors(_))
    };
    match one_of(sketch.items.iter_mut().filter(is_list), choices)? {
        Item::Ints(items) => items.resize(len, int),
        Item::Floats(items) => items.resize(len, 1.0),
        Item::Bools(items) => items.resize(len, true),
        Item::Tensors(items) => items.resize(len, items.first().copied().unwrap_or(ValueId(-1))),
        _ => {}
    }
    Ok(())
}

fn rename_size(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    sketch.rename_size(*choices.choose(SIZES)?, choices)
}

/// Makes tensors vast and empty, where a loop over one dimension is the only work.
fn hollow(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    sketch.rename_size(0, choices)?;
    sketch.rename_size(*choices.choose(&[1 << 20, 1 << 24, 1 << 28])?, choices)
}

fn rename_dtype(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    sketch.replan();
    let (old, new) =
        (one_of(sketch.drafts(), choices)?.dtype, one_of(DTypes::ALL.iter(), choices)?);
    sketch.drafts().filter(|draft| draft.dtype == old).for_each(|draft| draft.dtype = new);
    Ok(())
}

fn set_size(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let (dim, new) = (choices.choose_index(60)?, *choices.choose(SIZES)?);
    sketch.change_tensor(choices, |draft| {
        let dim = dim % draft.sizes.len().max(1);
        draft.sizes.get_mut(dim).into_iter().for_each(|size| *size = new);
    })
}

/// Changes the rank of one tensor, or of all that have some rank.
fn set_rank(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let rank = *choices.choose(&[0, 1, 2, 3, 4, 5, 15, 16])?;
    let change = |draft: &mut Draft| {
        draft.sizes.reverse();
        draft.sizes.resize(rank, 1);
        draft.sizes.reverse();
        draft.dim_order = (0..rank as u8).collect();
    };
    if choices.arbitrary()? {
        return sketch.change_tensor(choices, change);
    }
    let old = one_of(sketch.drafts(), choices)?.sizes.len();
    sketch.drafts().filter(|draft| draft.sizes.len() == old).for_each(change);
    Ok(())
}

fn set_dtype(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let dtype = one_of(DTypes::ALL.iter(), choices)?;
    sketch.change_tensor(choices, |draft| draft.dtype = dtype)
}

fn set_dim_order(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let order = &mut one_of(sketch.drafts(), choices)?.dim_order;
    let (a, b) = (choices.choose_index(order.len())?, choices.choose_index(order.len())?);
    order.swap(a, b);
    Ok(())
}

fn set_storage(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let (base, offset) = (sketch.any_value(choices)?, *choices.choose(&[0, 0, 0, 1, 2, 4, 8, 64])?);
    let inside = Storage::Inside(base, offset);
    let storages = [inside, inside, Storage::None, Storage::Own, Storage::At(2, offset)];
    one_of(sketch.items.iter_mut().filter_map(draft), choices)?.storage =
        one_of(storages, choices)?;
    Ok(())
}

fn replace_item(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let (int, float) = (Item::Int(*choices.choose(INTS)?), Item::Float(*choices.choose(FLOATS)?));
    let other = choices.choose(&sketch.items)?.clone();
    let item = one_of([Item::None, Item::Bool(true), int, float, other], choices)?;
    *one_of(&mut sketch.items, choices)? = item;
    Ok(())
}

fn calls(sketch: &mut Sketch) -> impl Iterator<Item = (&mut String, &mut Vec<ValueId>)> {
    sketch.steps.iter_mut().filter_map(|step| match step {
        Step::Call(operator, arguments) => Some((operator, arguments)),
        _ => None,
    })
}

fn set_argument(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let value = sketch.any_value(choices)?;
    *one_of(one_of(calls(sketch), choices)?.1, choices)? = value;
    Ok(())
}

/// Calls another operator that takes as many arguments.
fn set_operator(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let (name, arguments) = one_of(calls(sketch), choices)?;
    let fits = |operator: &&ops::Operator| {
        operator.kinds().len() + usize::from(operator.repeats_result()) == arguments.len()
    };
    *name = one_of(ops::all().iter().filter(fits), choices)?.name().to_owned();
    Ok(())
}

fn add_step(sketch: &mut Sketch, choices: &mut Unstructured<'_>) -> Result<()> {
    let (a, b) = (sketch.any_value(choices)?, sketch.any_value(choices)?);
    let at = choices.int_in_range(0..=sketch.steps.len())?;
    let target = choices.int_in_range(0..=sketch.steps.len() + 1)?;
    let (again, never) = (choices.choose(&sketch.steps)?.clone(), sketch.add(Item::Bool(false)));
    let steps =
        [again, Step::Move(a, b), Step::JumpUnless(a, target), Step::JumpUnless(never, target)];
    sketch.steps.insert(at, one_of(steps, choices)?);
    Ok(())
}
