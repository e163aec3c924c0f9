//! What holds for every problem, on seeded random ones against the naive reference.

use fastrand::Rng;
use rushlight_planner::{Effort, Error, Placement, check, lower_bound, plan};

use crate::reference::Case;
use crate::solve;

const BRIEF: Effort = Effort::search(500_000);

fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    (0..count).map(Rng::with_seed)
}

#[test]
fn plans_keep_the_rules_and_search_never_loses_to_the_heuristic() {
    for mut rng in seeds(300) {
        let (count, largest) = (rng.usize(..90), 1 << rng.u32(2..40));
        let case = Case::random(&mut rng, count, largest);
        let [quick, searched] = [Effort::HEURISTIC, BRIEF].map(|effort| {
            let (plan, placements) =
                case.with_problem(|problem| solve(problem, count, effort)).unwrap();
            assert!(case.is_valid(&placements), "{case:?}");
            let ends = placements.iter().zip(&case.items).map(|(at, item)| at.offset + item.size);
            assert_eq!(plan.peak(0), ends.max().unwrap_or(0), "{case:?}");
            plan
        });
        assert!((searched.lower_bound()..=quick.total()).contains(&searched.total()), "{case:?}");
    }
}

#[test]
fn search_finds_the_optimum_of_small_problems() {
    for mut rng in seeds(1500) {
        let count = rng.usize(2..8);
        let case = Case::random(&mut rng, count, 5);
        let (plan, _) =
            case.with_problem(|problem| solve(problem, count, Effort::DEFAULT)).unwrap();
        assert!(plan.lower_bound() <= plan.total(), "{case:?}");
        assert!(plan.total() == 0 || !case.fits(&[plan.total() - 1]), "{plan:?} {case:?}");
    }
}

#[test]
fn plans_in_banks_keep_the_rules_and_proofs_of_no_fit_are_true() {
    let (mut fitted, mut proven, mut missed) = (0, 0, 0);
    for mut rng in seeds(1500) {
        let (count, banks) = (rng.usize(2..7), rng.usize(1..4));
        let mut case = Case::random(&mut rng, count, 5);
        case.split(&mut rng, banks, 12);
        match case.with_problem(|problem| solve(problem, count, Effort::DEFAULT)) {
            Ok((plan, placements)) => {
                assert!(
                    case.is_valid(&placements) && plan.lower_bound() <= plan.total(),
                    "{case:?}"
                );
                fitted += 1;
            }
            Err(Error::NotFound { .. }) => missed += usize::from(case.fits(&case.capacities)),
            Err(error) => {
                assert!(
                    error.is_out_of_memory() && !case.fits(&case.capacities),
                    "{error} {case:?}"
                );
                proven += 1;
            }
        }
    }
    // The choice of banks is not exhaustive, so a plan can be missed.
    assert!(
        proven > 100 && fitted > 100 * missed.max(1),
        "{fitted} fit, {proven} cannot, {missed} missed"
    );
}

#[test]
fn larger_plans_in_banks_keep_the_rules() {
    for mut rng in seeds(200) {
        let (count, banks) = (rng.usize(..60), rng.usize(2..5));
        let mut case = Case::random(&mut rng, count, 100);
        case.split(&mut rng, banks, 700);
        let quick = case.with_problem(|problem| solve(problem, count, Effort::HEURISTIC));
        match case.with_problem(|problem| solve(problem, count, BRIEF)) {
            Ok((_, placements)) => assert!(case.is_valid(&placements), "{case:?}"),
            Err(error) => assert!(error.is_out_of_memory() && quick.is_err(), "{error} {case:?}"),
        }
    }
}

#[test]
fn the_checker_agrees_with_the_reference_on_disturbed_plans() {
    let mut verdicts = [0; 2];
    for mut rng in seeds(300) {
        let count = rng.usize(1..12);
        let mut case = Case::random(&mut rng, count, 8);
        case.split(&mut rng, 2, 60);
        case.with_problem(|problem| {
            let Ok((_, plan)) = solve(problem, count, Effort::HEURISTIC) else { return };
            let mut workspace = vec![0; problem.workspace_len(Effort::HEURISTIC)];
            for _ in 0..40 {
                let mut placements = plan.clone();
                let moved = &mut placements[rng.usize(..count)];
                let bank = if rng.u32(..4) == 0 { rng.usize(..3) } else { moved.bank };
                *moved = Placement::new(bank, moved.offset.saturating_add_signed(rng.i64(-8..=8)));
                let verdict = check(problem, &placements, &mut workspace).is_ok();
                assert_eq!(verdict, case.is_valid(&placements), "{placements:?} {case:?}");
                verdicts[usize::from(verdict)] += 1;
            }
        });
    }
    assert!(verdicts.iter().all(|&count| count > 1000), "{verdicts:?}");
}

#[test]
fn a_plan_depends_on_neither_the_contents_nor_the_length_of_the_workspace() {
    for mut rng in seeds(40) {
        Case::random(&mut rng, 50, 1000).with_problem(|problem| {
            let expected = solve(problem, 50, BRIEF).unwrap();
            let mut workspace: Vec<u64> =
                (0..2 * problem.workspace_len(BRIEF)).map(|_| rng.u64(..)).collect();
            let mut placements = vec![Placement::new(9, 9); 50];
            let again = plan(problem, BRIEF, &mut workspace, &mut placements).unwrap();
            assert_eq!((again, placements), expected);
            assert_eq!(lower_bound(problem, &mut workspace), Ok(again.lower_bound()));
        });
    }
}
