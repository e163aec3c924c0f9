//! What the recurrent layers compute. Each takes its old state as an operand, and gives the new one.

use rushlight_kernels::quantized::{LstmScales, OutputRange, Sequences, SvdfHistory};

/// Rows of weights whose sums are not yet scaled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Matrix {
    /// `[rows, depth]`.
    pub weights: Vec<i8>,
    /// One for each row. It has the input's zero point folded into it.
    pub bias: Vec<i64>,
}

impl Matrix {
    pub fn depth(&self) -> usize {
        self.weights.len().checked_div(self.bias.len()).unwrap_or(0)
    }

    fn is(&self, [depth, rows]: [usize; 2]) -> bool {
        self.bias.len() == rows && Some(self.weights.len()) == depth.checked_mul(rows)
    }
}

/// A `width` is the bytes of an element: of an SVDF's state, or of an LSTM's inputs and results.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Recurrent {
    /// From an SVDF's input and old state to its new state.
    SvdfFeatures { width: usize, history: SvdfHistory, matrix: Matrix },
    /// From that to its result. The bias has the state's zero point folded into it.
    SvdfSums {
        width: usize,
        weights: Vec<i16>,
        bias: Vec<i32>,
        scale: [i32; 2],
        output: OutputRange,
    },
    /// From the input, and the old cells and the previous result together, to the new cells and all results.
    Lstm { width: usize, shape: Sequences, scales: LstmScales, matrices: [Matrix; 2] },
    /// The same in float32. Each constant is the bits of a float, and lies as the stock operator takes it.
    FloatLstm { shape: Sequences, clip: i32, bias: Vec<i32>, weights: [Vec<i32>; 2] },
}

impl Recurrent {
    /// The bytes, or the floats, of one sequence in the input, the old state and the output, if the constants
    /// are sound.
    pub fn channels(&self) -> Option<[usize; 3]> {
        let is_scale = |[_, shift]: &[i32; 2]| (-31..=31).contains(shift);
        match self {
            Self::SvdfFeatures { width, history, matrix } => {
                let (inputs, filters) = (matrix.depth(), matrix.bias.len());
                let state = filters.checked_mul(history.memory as usize * width)?;
                (matrix.is([inputs, filters]) && is_scale(&history.scale))
                    .then_some([inputs, state, state])
            }
            Self::SvdfSums { width, weights, bias, scale, .. } => {
                let is_whole = weights.len().checked_rem(bias.len()) == Some(0);
                (is_whole && is_scale(scale)).then_some([weights.len() * width, 0, bias.len()])
            }
            Self::Lstm { width, shape, scales, matrices: [own, recurrent] } => {
                let rows = 4 * shape.units;
                let fits = own.is([shape.inputs, rows]) && recurrent.is([shape.units, rows]);
                lstm_channels(shape, [*width, 2]).filter(|_| fits && scales.check().is_ok())
            }
            Self::FloatLstm { shape, bias, weights: [own, recurrent], .. } => {
                let lengths =
                    [1, shape.inputs, shape.units].map(|it| it.saturating_mul(4 * shape.units));
                lstm_channels(shape, [1, 1])
                    .filter(|_| [bias, own, recurrent].map(Vec::len) == lengths)
            }
        }
    }

    /// Whether the output may lie over the old state, and the input cannot be taken for that.
    pub fn runs_in_place(&self) -> bool {
        matches!(self, Self::SvdfFeatures { .. })
            && self.channels().is_some_and(|[input, state, _]| input != state)
    }

    /// Those of the old state, if that is an operand.
    pub fn state_channels(&self) -> Option<usize> {
        Some(self.channels()?[1]).filter(|&count| count != 0)
    }
}

fn lstm_channels(shape: &Sequences, [element, cell]: [usize; 2]) -> Option<[usize; 3]> {
    let column = shape.steps.checked_mul(element)?;
    let output = (column + cell).checked_mul(shape.units)?;
    Some([column.checked_mul(shape.inputs)?, (element + cell) * shape.units, output])
}
