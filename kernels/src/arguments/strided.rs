//! The two nested loops of a strided copy.

/// A loop: its count, and the step that it takes in the target and in the source.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub count: usize,
    pub steps: [isize; 2],
}

/// Two nested loops that copy one unit at each step. Steps are in bytes, and no count is zero.
pub(crate) struct Pass {
    /// Every unit must be aligned, readable in the source and writable in the target.
    pub run: unsafe fn(*mut u8, *const u8, &Pass),
    /// Bytes from the start of a row to its first unit, in the target and in the source.
    pub offsets: [isize; 2],
    /// Bytes in a whole row, or between the words that are gathered.
    pub span: isize,
    pub inner: Axis,
    pub outer: Axis,
}

impl Pass {
    /// The inner loop goes across rows that are too short to pay for its start.
    #[inline(always)]
    pub fn new(run: unsafe fn(*mut u8, *const u8, &Pass), row: Axis, rows: Axis) -> Self {
        let (inner, outer) = if row.count < rows.count.min(8) { (rows, row) } else { (row, rows) };
        Self { run, offsets: [0; 2], span: 0, inner, outer }
    }
}

/// Copies a `U` at each step of two loops, whose steps are in bytes.
///
/// # Safety
///
/// Every unit is aligned and inside its buffer, and the buffers are disjoint.
#[inline(always)]
pub(crate) unsafe fn copy_units<U>(to: *mut u8, from: *const u8, row: Axis, rows: Axis) {
    // SAFETY: the caller vouches for the units.
    unsafe { elements::<U>(to, from, &Pass::new(elements::<U>, row, rows)) }
}

/// Calls `visit` at each step of `axis`.
#[inline(always)]
fn repeat(
    (mut to, mut from): (*mut u8, *const u8),
    Axis { mut count, steps }: Axis,
    visit: impl Fn((*mut u8, *const u8)),
) {
    while count > 0 {
        visit((to, from));
        (to, from) = (to.wrapping_offset(steps[0]), from.wrapping_offset(steps[1]));
        count -= 1;
    }
}

/// Calls `visit` at each step of a pass.
#[inline(always)]
pub(crate) fn each_unit(
    to: *mut u8,
    from: *const u8,
    pass: &Pass,
    visit: impl Fn((*mut u8, *const u8)),
) {
    let inner = pass.inner;
    repeat((to, from), pass.outer, |at| repeat(at, inner, &visit));
}

#[inline(never)]
pub(crate) unsafe fn elements<U>(to: *mut u8, from: *const u8, pass: &Pass) {
    // SAFETY: the caller vouches for each unit, as [`Pass::run`] says.
    each_unit(to, from, pass, |(to, from)| unsafe {
        to.cast::<U>().copy_from_nonoverlapping(from.cast(), 1);
    });
}
