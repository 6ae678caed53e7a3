//! All possible names, divided into consecutive spans that have a value each.

use crate::name::{Bound, Name};

#[derive(Default)]
pub(crate) struct Spans<T> {
    /// For the names below every bound.
    first: T,
    /// Each is for the names from its bound up to the next.
    rest: Vec<(Bound, T)>,
}

impl<T> Spans<T> {
    pub fn len(&self) -> usize {
        1 + self.rest.len()
    }

    /// The number of the span that has `name`.
    #[inline]
    pub fn locate(&self, name: &Name<'_>) -> usize {
        self.rest.partition_point(|(bound, _)| bound.admits(name))
    }

    /// Starts the loads for the first steps of a search, without waiting for them.
    #[inline]
    pub fn touch(&self) {
        self.rest.iter().step_by(1 + self.rest.len() / 16).for_each(|(bound, _)| bound.touch());
    }

    #[inline]
    pub fn get(&self, span: usize) -> &T {
        span.checked_sub(1).map_or(&self.first, |at| &self.rest[at].1)
    }

    #[inline]
    pub fn get_mut(&mut self, span: usize) -> &mut T {
        span.checked_sub(1).map_or(&mut self.first, |at| &mut self.rest[at].1)
    }

    #[inline]
    pub fn find(&self, name: &Name<'_>) -> &T {
        self.get(self.locate(name))
    }

    /// The values of the spans that come after `span`.
    pub fn after(&self, span: usize) -> impl Iterator<Item = &T> {
        self.rest[span..].iter().map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        std::iter::once(&self.first).chain(self.after(0))
    }

    /// Gives the part of `span` from `bound` on a value of its own.
    pub fn divide(&mut self, span: usize, bound: Bound, value: T) {
        self.rest.insert(span, (bound, value));
    }

    /// Leaves the names of `span` to a neighbour, and says whether there was one.
    pub fn dissolve(&mut self, span: usize) -> bool {
        match span.checked_sub(1) {
            Some(at) => _ = self.rest.remove(at),
            None if self.rest.is_empty() => return false,
            None => self.first = self.rest.remove(0).1,
        }
        true
    }

    /// Takes away the upper half of two or more spans, and returns it with where it starts.
    pub fn halve(&mut self) -> (Bound, Self) {
        let mut rest = self.rest.split_off(self.rest.len() / 2);
        self.rest.shrink_to_fit();
        let (bound, first) = rest.remove(0);
        (bound, Self { first, rest })
    }
}
