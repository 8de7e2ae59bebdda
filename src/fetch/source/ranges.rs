//! A set of byte offsets.

use std::ops::Range;

/// Sorted ranges that neither touch nor overlap.
#[derive(Clone, Debug, Default)]
pub struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub fn insert(&mut self, new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let touched =
            self.0.partition_point(|old| old.end < new.start)..self.0.partition_point(|old| old.start <= new.end);
        let merged =
            self.0[touched.clone()].iter().fold(new, |all, old| all.start.min(old.start)..all.end.max(old.end));
        self.0.splice(touched, [merged]);
    }

    /// How many offsets from `start` on are all in the set.
    pub fn run_from(&self, start: u64) -> u64 {
        let holder = self.0.get(self.0.partition_point(|range| range.end <= start));
        holder.filter(|range| range.start <= start).map_or(0, |range| range.end - start)
    }

    /// The first stretch of `within` that the set lacks.
    pub fn first_gap(&self, within: Range<u64>) -> Option<Range<u64>> {
        let start = within.start + self.run_from(within.start);
        let next = self.0.get(self.0.partition_point(|range| range.start <= start));
        let gap = start..next.map_or(within.end, |range| range.start.min(within.end));
        (!gap.is_empty()).then_some(gap)
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn behaves_like_a_set_of_numbers(inserted in prop::collection::vec((0..60_u64, 0..60_u64), 0..8), start in 0..60_u64, end in 0..60_u64) {
            let mut ranges = Ranges::default();
            inserted.iter().for_each(|(start, end)| ranges.insert(*start..*end));
            let holds = |offset: &u64| inserted.iter().any(|(start, end)| (start..end).contains(&offset));
            prop_assert_eq!(ranges.total(), (0..60).filter(holds).count() as u64);
            prop_assert_eq!(ranges.run_from(start), (start..60).take_while(holds).count() as u64);
            let gap: Vec<_> = (start..end).skip_while(holds).take_while(|offset| !holds(offset)).collect();
            prop_assert_eq!(ranges.first_gap(start..end).into_iter().flatten().collect::<Vec<_>>(), gap);
        }
    }
}
