//! `IF` and `WHILE`. Their subgraphs are written in place, between jumps.

use std::collections::BTreeSet;

use super::file::Declared;
use super::operand::Operand;
use super::reason::{Result, ensure, malformed, well_formed};
use super::subgraph::{Slot, Walker, description};

impl Walker<'_, '_> {
    fn call(&mut self, index: usize, inputs: &[Slot]) -> Result<Vec<Slot>> {
        ensure!(
            !self.emitter.folds_all,
            "it takes part in initializing a variable: use a constant"
        );
        self.depth += 1;
        let outputs = self.run(index, inputs.to_vec());
        self.depth -= 1;
        outputs
    }

    /// Copies a subgraph's results to where the operator that called it has them.
    fn hand_back(&mut self, targets: &[Slot], results: &[Slot]) -> Result<()> {
        well_formed(
            targets.len() == results.len(),
            "a subgraph gives too many or too few outputs",
        )?;
        for pair in targets.iter().zip(results) {
            match pair {
                (Slot::Tensor(to), Slot::Tensor(from)) if to.home == from.home => {}
                (Slot::Tensor(to), Slot::Tensor(from)) => self.emitter.overwrite(to, from)?,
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
        inputs: &[Slot],
        outputs: &[&Declared],
    ) -> Result<Vec<Slot>> {
        let target = |it: &&Declared| self.emitter.planned(description(it)?).map(Slot::Tensor);
        let targets = outputs.iter().map(target).collect::<Result<Vec<_>>>()?;
        let to_otherwise = self.emitter.jump_unless(Some(condition), 0)?;
        let results = self.call(then, inputs)?;
        self.hand_back(&targets, &results)?;
        let to_end = self.emitter.jump_unless(None, 0)?;
        self.emitter.land(to_otherwise);
        let results = self.call(otherwise, inputs)?;
        self.hand_back(&targets, &results)?;
        self.emitter.land(to_end);
        Ok(targets)
    }

    pub fn repeat(
        &mut self,
        [test, body]: [usize; 2],
        mut carried: Vec<Slot>,
    ) -> Result<Vec<Slot>> {
        // What the body hands through unchanged, such as weights, needs no copy.
        let ports = self.model.subgraphs.get(body).map(|it| it.inputs.iter().zip(&it.outputs));
        let mut homes = BTreeSet::new();
        for (slot, (input, output)) in carried.iter_mut().zip(ports.into_iter().flatten()) {
            if let Slot::Tensor(operand) = slot
                && (input != output || self.variables.hold(operand))
            {
                *operand = self.emitter.copy(operand)?;
                homes.insert(operand.home);
            }
        }
        let start = self.emitter.position();
        let exit = match &self.call(test, &carried)?[..] {
            [Slot::Tensor(condition)] => self.emitter.jump_unless(Some(condition), 0)?,
            [Slot::Unknown] => self.emitter.jump_unless(None, 0)?,
            _ => return Err(malformed("its condition is not a single bool")),
        };
        let mut results = self.call(body, &carried)?;
        // A result that is another carried tensor is saved before that is overwritten.
        for (result, target) in results.iter_mut().zip(&carried) {
            if let (Slot::Tensor(result), Slot::Tensor(target)) = (result, target)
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
        self.emitter.land(exit);
        Ok(carried)
    }
}
