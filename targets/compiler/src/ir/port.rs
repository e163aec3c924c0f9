//! What an imported model says of an input or an output, and how the file's note stores it.

/// The name and the quantization of an input or an output.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Port {
    pub name: String,
    /// The bits of an `f32` scale, and the zero point.
    pub quantization: Option<(u32, i32)>,
}

impl Port {
    /// Its record in a [note](rushlight::format::notes::PORTS).
    pub fn to_bytes(&self) -> Vec<u8> {
        let (scale, zero_point) = self.quantization.unwrap_or_default();
        let words = [scale, zero_point as u32, self.name.len() as u32].map(u32::to_le_bytes);
        [words.as_flattened(), self.name.as_bytes()].concat()
    }

    /// The port of each whole record in a note.
    pub fn all_in(note: &[u8]) -> impl Iterator<Item = Self> {
        Self::records(note).map(Self::new)
    }

    pub fn nth_in(note: &[u8], index: usize) -> Option<Self> {
        Self::records(note).nth(index).map(Self::new)
    }

    fn new(([scale, zero_point], name): ([u32; 2], &[u8])) -> Self {
        let quantization = (scale != 0).then_some((scale, zero_point as i32));
        Self { name: String::from_utf8_lossy(name).into_owned(), quantization }
    }

    fn records(mut note: &[u8]) -> impl Iterator<Item = ([u32; 2], &[u8])> {
        std::iter::from_fn(move || {
            let [scale, zero_point, len]: [u32; 3] =
                bytemuck::pod_read_unaligned(note.split_off(..12)?);
            Some(([scale, zero_point], note.split_off(..len as usize)?))
        })
    }
}
