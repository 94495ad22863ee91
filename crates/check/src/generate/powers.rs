//! What a generated function is allowed to do. That is settled before its body is, so the facts that
//! its callers declare are true.

use super::dice::Dice;
use memssa::CallFacts;

/// Every function may use its own slots. The rest takes one of these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Powers {
    /// It may access what its two data pointers point to.
    pub arguments: bool,
    /// It may access the fields of the arena, through their regions.
    pub fields: bool,
    /// It may access anything.
    pub anything: bool,
    /// It may write what it may access.
    pub writes: bool,
    /// It may leave a pointer where others can find it.
    pub keeps: bool,
    /// It may trap, throw or loop for ever.
    pub stops: bool,
    pub collects: bool,
}

impl Powers {
    pub const ALL: Self = Self {
        arguments: true,
        fields: true,
        anything: true,
        writes: true,
        keeps: true,
        stops: true,
        collects: true,
    };

    pub fn draw(dice: &mut Dice<'_, '_>) -> Self {
        if !dice.percent(75) {
            return Self::ALL;
        }
        let (anything, writes) = (dice.percent(30), dice.percent(60));
        Self {
            arguments: anything || dice.percent(65),
            fields: anything || dice.percent(45),
            anything,
            writes,
            keeps: anything && writes && dice.percent(50),
            stops: dice.percent(50),
            collects: dice.percent(30),
        }
    }

    pub fn of_accessor(dice: &mut Dice<'_, '_>) -> Self {
        let anything = dice.percent(20);
        Self {
            arguments: true,
            fields: anything,
            anything,
            writes: dice.percent(50),
            keeps: false,
            stops: dice.percent(70),
            collects: false,
        }
    }

    /// Whether it may have effects that no fact but `does-not-keep` bounds.
    pub fn acts(self) -> bool {
        self.anything && self.writes
    }

    pub fn covers(self, callee: Self) -> bool {
        let list =
            |p: Self| [p.arguments, p.fields, p.anything, p.writes, p.keeps, p.stops, p.collects];
        list(self).into_iter().zip(list(callee)).all(|(has, needs)| has || !needs)
    }

    /// All that may be declared about a callee with these powers, by a caller for which the fields
    /// are in these regions.
    pub fn facts(self, returns_pointer: bool, fields: [u32; 2]) -> CallFacts {
        type Fact<'a> = &'a dyn Fn(CallFacts) -> CallFacts;
        let touches = self.arguments || self.fields;
        let facts: [(bool, Fact<'_>); 7] = [
            (!touches, &CallFacts::pure),
            (touches && !self.writes, &CallFacts::only_reads),
            (self.arguments && !self.anything, &CallFacts::only_arguments),
            (self.fields && !self.anything, &|facts| facts.only_regions(fields)),
            (!self.keeps && !returns_pointer, &|facts| {
                (1..=3).fold(facts, CallFacts::does_not_keep)
            }),
            (!self.stops, &CallFacts::always_returns),
            (!self.collects, &CallFacts::cannot_collect),
        ];
        facts
            .iter()
            .filter(|(holds, _)| *holds)
            .fold(CallFacts::default(), |all, (_, add)| add(all))
    }
}
