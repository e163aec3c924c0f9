//! The distinct rows of a matrix: sort, mark where neighbours differ, sum the marks, and scatter.
//! Only the number of distinct rows is read back.

use bytemuck::{Pod, Zeroable};
use rushlight_kernels::index::Dims;
use rushlight_kernels::tensor::DType;

use super::sort::{Keys, RowParameters};
use crate::delegate::gpu::shader::{Fold, Plain, Shader};
use crate::delegate::gpu::stream::Stream;
use crate::delegate::gpu::tensor::Tensor;
use crate::ops::Result;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    threads: u32,
    rows: u32,
    columns: u32,
    words: u32,
    has_order: u32,
    has_nan: u32,
    mask: u32,
}

/// Which rows count as one, and what is wanted beside them.
#[derive(Clone, Copy)]
pub struct Grouping {
    /// Whether all equal rows do, and not only neighbours.
    pub sorted: bool,
    pub inverse: bool,
    pub counts: bool,
}

pub struct Unique {
    /// The first row of each group.
    pub rows: Tensor,
    /// Each input row's group, as `U32`.
    pub inverse: Option<Tensor>,
    /// The size of each group, as `U32`.
    pub counts: Option<Tensor>,
}

/// Rows in an order that puts equal ones side by side.
struct Runs {
    /// The row at each place, unless that is its own.
    order: Option<Tensor>,
    /// The run at each place, counted from 1.
    numbers: Tensor,
}

impl Stream {
    /// Groups the rows of a row-major matrix that is not empty. A row with a NaN equals none.
    pub fn unique(&self, matrix: &Tensor, grouping: Grouping) -> Result<Unique> {
        let runs = self.runs(&self.keys(matrix, false)?, grouping.sorted)?;
        let inverse = grouping.inverse.then(|| self.inverse(&runs)).transpose()?;
        let rows = runs.numbers.numel();
        let last = runs.numbers.view(runs.numbers.layout.narrow(0, rows - 1, 1, 1)?);
        let one = self.words(1)?;
        self.copy_into(&last, &one.reshaped(last.shape())?)?;
        let count = self.download_word(&one.buffer)?;

        let [starts, first_rows] = [self.words(count as usize)?, self.words(count as usize)?];
        let each_row = Parameters { threads: rows as u32, ..Parameters::default() };
        self.on_runs(Plain::Starts, each_row, &runs.numbers, &runs.order, &[&starts, &first_rows])?;
        let counts = grouping.counts.then(|| self.words(count as usize)).transpose()?;
        if let Some(counts) = &counts {
            let each_run = Parameters { threads: count, rows: rows as u32, ..each_row };
            self.on_runs(Plain::Lengths, each_run, &starts, &None, &[counts])?;
        }
        Ok(Unique { rows: self.gather(matrix, &first_rows)?, inverse, counts })
    }

    /// The runs of a matrix of keys, after sorting its rows if `sorted`.
    fn runs(&self, keys: &Keys, sorted: bool) -> Result<Runs> {
        let [rows, columns] = keys.tensor.layout.shape().sizes()?;
        let sorted = sorted.then(|| self.sort_keys(&self.row_keys(keys)?)).transpose()?;
        let order = sorted.as_ref().map(|sorted| sorted.order.clone());
        let (source, through) = match &sorted {
            // The sort has moved the whole keys, so they are read in a stream and not gathered.
            Some(sorted) if columns * keys.tensor.words() == 1 => (&sorted.last_words, &None),
            _ => (&keys.tensor, &order),
        };
        let mut marks = self.tensor(DType::U32, &[rows, columns])?;
        let parameters = Parameters {
            threads: marks.numel() as u32,
            columns: columns as u32,
            words: keys.tensor.words() as u32,
            has_nan: keys.has_nan.into(),
            mask: keys.mask(),
            ..Parameters::default()
        };
        self.on_runs(Plain::Mark, parameters, source, through, &[&marks])?;
        if columns > 1 {
            marks = self.reduce(Fold::Max, &marks, Dims::new([1], 2)?)?.values;
        }
        Ok(Runs { order, numbers: self.scan(&marks, 0)? })
    }

    /// A column of keys that order as the rows of `keys` do.
    ///
    /// Each round joins pairs of columns into two-word keys, and the next shrinks those to their
    /// ranks. So the work is twice that of sorting the elements, however long the rows are.
    fn row_keys(&self, keys: &Keys) -> Result<Keys> {
        let mut keys = Keys { has_nan: false, ..keys.clone() };
        while let [rows, columns @ 2..=usize::MAX] = keys.tensor.layout.shape().sizes()? {
            if keys.tensor.words() == 2 {
                keys.tensor = keys.tensor.reshaped(&[rows * columns, 1])?;
                keys = Keys::below(self.inverse(&self.runs(&keys, true)?)?, rows * columns);
            }
            let pairs = self.tensor(DType::U64, &[rows, columns.div_ceil(2)])?;
            let parameters = RowParameters {
                threads: 2 * pairs.numel() as u32,
                width: columns.next_multiple_of(2) as u32,
                offset: 0,
                stride: columns as u32,
            };
            let (shader, reads) = (Shader::Plain(Plain::Pair), [&keys.tensor.buffer]);
            self.dispatch(shader, &parameters, &reads, &[&pairs.buffer], 2 * pairs.numel())?;
            keys.tensor = pairs;
        }
        Ok(keys)
    }

    /// Each row's run, counted from 0.
    fn inverse(&self, runs: &Runs) -> Result<Tensor> {
        let inverse = self.words(runs.numbers.numel())?;
        let parameters = Parameters { threads: inverse.numel() as u32, ..Parameters::default() };
        self.on_runs(Plain::Inverse, parameters, &runs.numbers, &runs.order, &[&inverse])?;
        Ok(inverse)
    }

    /// Dispatches an entry point of `runs.wgsl`.
    fn on_runs(
        &self,
        shader: Plain,
        parameters: Parameters,
        source: &Tensor,
        order: &Option<Tensor>,
        results: &[&Tensor],
    ) -> Result<()> {
        let parameters = Parameters { has_order: order.is_some().into(), ..parameters };
        let reads: Vec<_> = [source].into_iter().chain(order).map(|it| &it.buffer).collect();
        let writes: Vec<_> = results.iter().map(|it| &it.buffer).collect();
        self.dispatch(
            Shader::Plain(shader),
            &parameters,
            &reads,
            &writes,
            parameters.threads as usize,
        )
    }
}
