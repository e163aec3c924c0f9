//! Permutations as arrays of indices.

use super::index::{Index, index_of, position_of};
use crate::{Error, Result};

/// Sets `out[permutation[i]] = i`. An index that is out of range or repeated is an error.
///
/// ```
/// use rushlight_kernels::{Error, sparse::invert_permutation};
///
/// let mut inverse = [0; 3];
/// invert_permutation(&[2, 0, 1], &mut inverse)?;
/// assert_eq!(inverse, [1, 2, 0]);
/// assert_eq!(invert_permutation(&[2, 0, 2], &mut inverse), Err(Error::DuplicateIndex));
/// # Ok::<(), Error>(())
/// ```
pub fn invert_permutation<I: Index>(permutation: &[I], out: &mut [I]) -> Result<()> {
    Error::OutputShape.unless(out.len() == permutation.len())?;
    out.fill(I::LOWEST);
    for (position, &target) in permutation.iter().enumerate() {
        let slot = out.get_mut(position_of(target)).ok_or(Error::IndexOutOfRange)?;
        Error::DuplicateIndex.unless(*slot == I::LOWEST)?;
        *slot = index_of(position)?;
    }
    Ok(())
}
