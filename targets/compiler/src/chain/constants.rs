//! The constants of all the chains of a program. Layers that have equal ones share them.

use std::collections::HashMap;
use std::sync::Arc;

use rushlight_kernels::chain::LayerRecord;

use crate::ir::{Layer, Operation, Packed};

#[derive(Default)]
pub struct Constants {
    words: Vec<i32>,
    offsets: HashMap<Vec<i32>, u32>,
    /// Where each layer's weights start, for later layers that differ only in bias or scales.
    weights: HashMap<Vec<i32>, u32>,
    /// The places of what has been stored, which spares comparing it again for each band. Each is kept so
    /// that no other takes its address.
    places: HashMap<*const Packed, (Place, Arc<Packed>)>,
}

/// The word at which a layer's constants start, and the flag that says if its weights lie elsewhere.
type Place = (u32, u8);

impl Constants {
    pub fn words(&self) -> &[i32] {
        &self.words
    }

    fn add(&mut self, words: Vec<i32>) -> u32 {
        *self.offsets.entry(words).or_insert_with_key(|words| {
            self.words.extend(words);
            (self.words.len() - words.len()) as u32
        })
    }

    fn place(&mut self, Packed { head, weights, .. }: &Packed) -> Place {
        let whole = [&head[..], weights].concat();
        match self.weights.get(weights) {
            Some(&start) if weights.len() > 1 && !self.offsets.contains_key(&whole) => {
                (self.add([&head[..], &[start as i32]].concat()), LayerRecord::SHARES_WEIGHTS)
            }
            _ => {
                let start = self.add(whole);
                self.weights.entry(weights.clone()).or_insert(start + head.len() as u32);
                (start, 0)
            }
        }
    }

    /// Stores a layer's constants. Returns its record, or one for each piece of a concatenation, without the
    /// places of its tensors.
    pub fn store(&mut self, layer: &Layer, packed: &Arc<Packed>) -> Vec<LayerRecord> {
        let known = self.places.get(&Arc::as_ptr(packed)).map(|it| it.0);
        let place @ (constants, shared) = known.unwrap_or_else(|| self.place(packed));
        self.places.insert(Arc::as_ptr(packed), (place, packed.clone()));
        let record =
            LayerRecord { flags: packed.flags | shared, constants, ..packed.record(layer) };
        let Operation::Concatenate(widths) = &layer.operation else { return vec![record] };
        let mut end = 0;
        let piece = |&width: &usize| {
            end += width;
            LayerRecord { input_channels: width as u32, detail: (end - width) as i32, ..record }
        };
        widths.iter().map(piece).collect()
    }
}
