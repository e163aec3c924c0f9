//! `IF` and `WHILE`. Their subgraphs are written in place, between jumps.

use std::collections::BTreeSet;

use super::file::Declared;
use super::operand::Operand;
use super::reason::{Result, ensure, malformed, well_formed};
use super::rescale::agree;
use super::storage::Storage;
use super::subgraph::{Slot, Walker, description};

/// The tensor on whose scale a loop carries a value: the first of `candidates` that loses nothing.
fn carrier<'a>(
    candidates: [&'a Declared; 3],
    writers: [&Declared; 2],
    readers: &[&Declared],
) -> Result<&'a Declared> {
    let try_out = |candidate| {
        let mut storage = Storage::new(candidate);
        writers.iter().try_for_each(|writer| storage.add_writer(writer))?;
        readers.iter().try_for_each(|reader| storage.add_reader(reader)).map(|()| candidate)
    };
    let [first, second, third] = candidates;
    try_out(first).or_else(|_| try_out(second)).or_else(|_| try_out(third))
}

impl<'a> Walker<'a, '_> {
    /// The results of a subgraph, each on the scale of its place in `targets`.
    fn call(
        &mut self,
        index: usize,
        inputs: &[Slot<'a>],
        targets: &[Slot<'a>],
    ) -> Result<Vec<Slot<'a>>> {
        ensure!(
            !self.emitter.folds_all,
            "it takes part in initializing a variable: use a constant"
        );
        self.depth += 1;
        let outputs = self.run(index, inputs.to_vec());
        self.depth -= 1;
        let mut outputs = outputs?;
        for pair in outputs.iter_mut().zip(targets) {
            if let (Slot::Tensor(result, from), Slot::Tensor(_, to)) = pair {
                (*result, *from) = (self.emitter.rescale(result, from, to)?, to);
            }
        }
        Ok(outputs)
    }

    /// Copies a subgraph's results to where the operator that called it has them.
    fn hand_back(&mut self, targets: &[Slot], results: &[Slot]) -> Result<()> {
        well_formed(
            targets.len() == results.len(),
            "a subgraph gives too many or too few outputs",
        )?;
        for pair in targets.iter().zip(results) {
            match pair {
                (Slot::Tensor(to, _), Slot::Tensor(from, _)) if to.home == from.home => {}
                (Slot::Tensor(to, _), Slot::Tensor(from, _)) => self.emitter.overwrite(to, from)?,
                (Slot::Resource(to), Slot::Resource(from)) if to == from => {}
                (_, Slot::Unknown) => {}
                _ => {
                    return Err(
                        "it chooses among variables: have each branch use its own".to_owned()
                    );
                }
            }
        }
        Ok(())
    }

    pub fn branch(
        &mut self,
        condition: &Operand,
        [then, otherwise]: [usize; 2],
        inputs: &[Slot<'a>],
        outputs: &[&'a Declared],
    ) -> Result<Vec<Slot<'a>>> {
        let target =
            |&it: &&'a Declared| Ok(Slot::Tensor(self.emitter.planned(description(it)?)?, it));
        let targets = outputs.iter().map(target).collect::<Result<Vec<_>>>()?;
        let to_otherwise = self.emitter.jump_unless(Some(condition), 0)?;
        let results = self.call(then, inputs, &targets)?;
        self.hand_back(&targets, &results)?;
        let to_end = self.emitter.jump_unless(None, 0)?;
        self.emitter.method.land(to_otherwise);
        let results = self.call(otherwise, inputs, &targets)?;
        self.hand_back(&targets, &results)?;
        self.emitter.method.land(to_end);
        Ok(targets)
    }

    pub fn repeat(
        &mut self,
        [test, body]: [usize; 2],
        mut carried: Vec<Slot<'a>>,
        outputs: &[&Declared],
    ) -> Result<Vec<Slot<'a>>> {
        let [Some(test_graph), Some(body_graph)] =
            [test, body].map(|it| self.model.subgraphs.get(it))
        else {
            return Err(malformed("it calls a subgraph that the file lacks"));
        };
        let ports = body_graph.inputs.iter().zip(&body_graph.outputs);
        let mut homes = BTreeSet::new();
        for (at, (slot, (&input, &output))) in carried.iter_mut().zip(ports).enumerate() {
            let Slot::Tensor(operand, declared) = slot else { continue };
            let [before, after] = [input, output].map(|it| &body_graph.tensors[it]);
            let tested = test_graph.inputs.get(at).map(|&it| &test_graph.tensors[it]);
            let readers = [Some(before), tested, outputs.get(at).copied()].into_iter().flatten();
            let stored =
                carrier([before, after, declared], [declared, after], &Vec::from_iter(readers))?;
            (*operand, *declared) = (self.emitter.rescale(operand, declared, stored)?, stored);
            // What the body hands through unchanged, such as weights, needs no copy.
            if input != output || !agree(stored, before) || self.variables.hold(operand) {
                *operand = self.emitter.copy(operand)?;
                homes.insert(operand.home);
            }
        }
        let start = self.emitter.method.position();
        let exit = match &self.call(test, &carried, &[])?[..] {
            [Slot::Tensor(condition, _)] => self.emitter.jump_unless(Some(condition), 0)?,
            [Slot::Unknown] => self.emitter.jump_unless(None, 0)?,
            _ => return Err(malformed("its condition is not a single bool")),
        };
        let mut results = self.call(body, &carried, &carried)?;
        // A result that is another carried tensor is saved before that is overwritten.
        for (result, target) in results.iter_mut().zip(&carried) {
            if let (Slot::Tensor(result, _), Slot::Tensor(target, _)) = (result, target)
                && result.home != target.home
            {
                well_formed(homes.contains(&target.home), "a subgraph overwrites its input")?;
                if homes.contains(&result.home) {
                    *result = self.emitter.copy(result)?;
                }
            }
        }
        self.hand_back(&carried, &results)?;
        self.emitter.jump_unless(None, start)?;
        self.emitter.method.land(exit);
        Ok(carried)
    }
}
