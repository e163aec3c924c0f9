// Teams of lanes within a group, each of which folds one row of terms. Another file gives the type
// `Partial` and the function `combine`.

var<workgroup> partials: array<Partial, GROUP>;

fn team_size() -> u32 {
    return 1u << p.teams.levels;
}

fn teams_in_group() -> u32 {
    return GROUP >> p.teams.levels;
}

// The lanes from one member of a team to the next.
fn members_apart() -> u32 {
    return select(1u, teams_in_group(), p.teams.interleaved != 0u);
}

// A lane's team in the group, and its number in that team.
fn seat_of(lane: u32) -> vec2<u32> {
    if p.teams.interleaved != 0u {
        return vec2(lane & (teams_in_group() - 1u), lane >> firstTrailingBit(teams_in_group()));
    }
    return vec2(lane >> p.teams.levels, lane & (team_size() - 1u));
}

// Gives each team's member 0 the combination of what all its members bring. Every lane must call it.
fn join(own: Partial, lane: u32) -> Partial {
    let member = seat_of(lane).y;
    var partial = own;
    for (var half = team_size() / 2u; half > 0u; half /= 2u) {
        if member >= half && member < 2u * half {
            partials[lane] = partial;
        }
        workgroupBarrier();
        if member < half {
            partial = combine(partial, partials[lane + half * members_apart()]);
        }
    }
    return partial;
}
