//! Each refusal names its cause.

use rushlight_planner::{
    Bank, Buffer, Effort, Error, MAX_BANKS, MAX_BYTES, Overlap, Placement, Problem, check, plan,
};

use crate::solve;

const BYTE: Buffer = Buffer::new(1, 0..1);

fn refusal(buffers: &[Buffer], overlaps: &[Overlap], banks: &[Bank]) -> Error {
    let problem = Problem::new(buffers).with_overlaps(overlaps).with_banks(banks);
    solve(&problem, buffers.len(), Effort::DEFAULT).unwrap_err()
}

#[test]
fn malformed_problems_are_refused() {
    let (later, earlier) = (2, 1);
    let cases = [
        ([BYTE, BYTE.aligned(0)], Error::Alignment { buffer: 1, alignment: 0 }),
        ([BYTE.aligned(12), BYTE], Error::Alignment { buffer: 0, alignment: 12 }),
        ([BYTE, Buffer::new(1, later..earlier)], Error::Lifetime { buffer: 1 }),
        ([BYTE, Buffer::new(u64::MAX, 0..1)], Error::TooManyBytes { buffer: 1 }),
        ([BYTE, BYTE.alias_of(0, u64::MAX)], Error::TooManyBytes { buffer: 1 }),
        ([BYTE, BYTE.alias_of(2, 0)], Error::UnknownBase { buffer: 1, base: 2 }),
        ([BYTE, BYTE.alias_of(1, 0)], Error::AliasCycle { buffer: 1 }),
        ([BYTE.alias_of(1, 4), BYTE.alias_of(0, 4)], Error::AliasCycle { buffer: 0 }),
        ([BYTE, BYTE.aligned(4).alias_of(0, 6)], Error::MisalignedAlias { buffer: 1, offset: 6 }),
        ([BYTE, BYTE.in_banks(0b10)], Error::NoBank { buffer: 1 }),
    ];
    for (buffers, expected) in cases {
        assert_eq!(refusal(&buffers, &[], &[Bank::UNBOUNDED]), expected);
        assert!(!expected.is_out_of_memory());
    }
    for overlap in
        [Overlap::in_place(0, 0), Overlap::in_place(0, 1), Overlap::in_place(usize::MAX, 0)]
    {
        assert_eq!(
            refusal(&[BYTE], &[overlap], &[Bank::UNBOUNDED]),
            Error::BadOverlap { overlap: 0 }
        );
    }
    for banks in [0, MAX_BANKS + 1] {
        assert_eq!(
            refusal(&[BYTE], &[], &vec![Bank::UNBOUNDED; banks]),
            Error::BankCount { banks }
        );
    }
}

#[test]
fn slices_of_the_wrong_length_are_refused() {
    let problem = Problem::new(&[BYTE]);
    let needed = problem.workspace_len(Effort::DEFAULT);
    let result =
        plan(&problem, Effort::DEFAULT, &mut vec![0; needed - 1], &mut [Placement::default()]);
    assert_eq!(result, Err(Error::Workspace { needed, given: needed - 1 }));
    assert_eq!(
        solve(&problem, 2, Effort::DEFAULT),
        Err(Error::PlacementCount { buffers: 1, placements: 2 })
    );
}

#[test]
fn what_does_not_fit_says_why() {
    let banks = [Bank::new(10), Bank::new(10)];
    let at = |size, time| Buffer::new(size, time..time + 2);
    let cases: [(&[Buffer], _); 4] = [
        (
            &[at(6, 0), at(6, 9).alias_of(0, 5)],
            Error::BufferTooLarge { buffer: 0, needed: 11, capacity: 10 },
        ),
        (
            &[at(8, 3), at(8, 4), at(8, 4)],
            Error::Overcommitted { time: 4, banks: 0b11, needed: 24, capacity: 20 },
        ),
        (
            &[at(6, 0).in_banks(0b10), at(6, 1).in_banks(0b10)],
            Error::Overcommitted { time: 1, banks: 0b10, needed: 12, capacity: 10 },
        ),
        (&[at(6, 0), at(6, 0), at(6, 0)], Error::NotFound { bank: 0, needed: 12, capacity: 10 }),
    ];
    for (buffers, expected) in cases {
        assert_eq!(refusal(buffers, &[], &banks), expected);
        assert!(expected.is_out_of_memory());
    }
}

#[test]
fn the_checker_names_the_broken_rule() {
    let buffers = [Buffer::new(8, 0..3).aligned(2), Buffer::new(8, 2..4), BYTE.alias_of(0, 1)];
    let (overlaps, banks) = ([Overlap::starts_before(1, 0, 3)], [Bank::new(20)]);
    let problem = Problem::new(&buffers).with_overlaps(&overlaps).with_banks(&banks);
    let mut workspace = vec![0; problem.workspace_len(Effort::HEURISTIC)];
    let cases = [
        ([4, 1, 5], Ok(())),
        ([4, 2, 5], Err(Error::Collision { first: 0, second: 1, time: 2 })),
        ([4, 13, 5], Err(Error::OutOfBank { buffer: 1 })),
        ([4, u64::MAX, 5], Err(Error::OutOfBank { buffer: 1 })),
        ([5, 1, 6], Err(Error::Misaligned { buffer: 0 })),
        ([4, 1, 4], Err(Error::AliasMoved { buffer: 2 })),
    ];
    for (offsets, expected) in cases {
        assert_eq!(
            check(&problem, &offsets.map(|offset| Placement::new(0, offset)), &mut workspace),
            expected
        );
    }
    let elsewhere = [Placement::new(99, 0); 3];
    assert_eq!(
        check(&problem, &elsewhere, &mut workspace),
        Err(Error::WrongBank { buffer: 0, bank: 99 })
    );
}

#[test]
fn the_largest_numbers_are_planned() {
    let size = MAX_BYTES / 8;
    let end = u32::MAX;
    let buffers = [0, 1, 2, 3]
        .map(|index| Buffer::new(size, end - 5 + index..end - 3 + index).aligned(size / 2));
    let overlaps = [Overlap::starts_before(1, 0, u64::MAX), Overlap::ends_after(2, 1, u64::MAX)];
    let mut banks = [Bank::new(0); MAX_BANKS];
    banks[MAX_BANKS - 1] = Bank::new(u64::MAX);
    let problem = Problem::new(&buffers).with_overlaps(&overlaps).with_banks(&banks);
    let (plan, _) = solve(&problem, 4, Effort::search(u64::MAX)).unwrap();
    assert_eq!(plan.peak(MAX_BANKS - 1), 2 * size);
}
