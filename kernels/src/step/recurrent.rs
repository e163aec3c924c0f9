//! What tools can tell from the record of a recurrent layer, whose `detail` is its filters or its units.

use super::record::LayerRecord;
use crate::kind::Kind;

impl LayerRecord {
    /// The channels of an LSTM's element and of its cell.
    #[inline(always)]
    fn lstm_widths(&self) -> Option<[usize; 2]> {
        match self.kind()? {
            Kind::Lstm | Kind::CrossedLstm => Some([1, 2]),
            Kind::Int16Lstm => Some([2, 2]),
            Kind::FloatLstm => Some([1, 1]),
            _ => None,
        }
    }

    fn keeps_features(&self) -> bool {
        matches!(self.kind(), Some(Kind::SvdfFeatures | Kind::CrossedSvdfFeatures))
    }

    /// The channels of old state that each column has in the second operand, or 0.
    pub(super) fn state_channels(&self) -> usize {
        match self.lstm_widths() {
            Some([element, cell]) => (self.detail as u32 as usize).saturating_mul(element + cell),
            None if self.keeps_features() => self.output_channels as usize,
            None => 0,
        }
    }

    /// The multiply-accumulates of all columns of a recurrent layer.
    pub fn recurrent_macs(&self) -> u64 {
        let [input, output, units] =
            [self.input_channels, self.output_channels, self.detail as u32].map(u64::from);
        let each = match self.lstm_widths().map(|it| it.map(|width| width as u64)) {
            // Each input and each result meets a weight in every gate of every unit.
            Some([element, cell]) => {
                ((input + output.saturating_sub(units * cell)) / element).saturating_mul(4 * units)
            }
            None if self.keeps_features() => input * units,
            None if self.kind() == Some(Kind::Int16SvdfSums) => input / 2,
            None => input,
        };
        each.saturating_mul(self.columns[1].into())
    }
}
