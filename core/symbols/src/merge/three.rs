//! One value for each version of a merge.

#[derive(Clone, Copy)]
pub(super) struct Three<T> {
    pub base: T,
    pub ours: T,
    pub theirs: T,
}

impl<T> Three<T> {
    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Three<U> {
        Three { base: convert(self.base), ours: convert(self.ours), theirs: convert(self.theirs) }
    }

    pub fn zip<U>(self, other: Three<U>) -> Three<(T, U)> {
        Three {
            base: (self.base, other.base),
            ours: (self.ours, other.ours),
            theirs: (self.theirs, other.theirs),
        }
    }

    pub fn as_ref(&self) -> Three<&T> {
        Three { base: &self.base, ours: &self.ours, theirs: &self.theirs }
    }

    /// The values in order of preference: ours, theirs, the base.
    pub fn into_array(self) -> [T; 3] {
        [self.ours, self.theirs, self.base]
    }
}

impl<T: PartialEq> Three<T> {
    /// The merged value, unless the two sides changed it in different ways.
    pub fn resolve(self) -> Option<T> {
        if self.ours == self.base {
            Some(self.theirs)
        } else {
            (self.theirs == self.base || self.theirs == self.ours).then_some(self.ours)
        }
    }

    /// The merged value of something cosmetic, where ours wins a disagreement.
    pub fn prefer_ours(self) -> T {
        if self.ours == self.base { self.theirs } else { self.ours }
    }
}

impl<T> Three<Option<T>> {
    pub fn transpose(self) -> Option<Three<T>> {
        Some(Three { base: self.base?, ours: self.ours?, theirs: self.theirs? })
    }
}

impl<T: Copy + PartialEq> Three<Option<T>> {
    /// The merged value of something cosmetic, among the versions that have one.
    pub fn choose(self) -> Option<T> {
        self.transpose().map(Three::prefer_ours).or(self.ours).or(self.theirs).or(self.base)
    }
}
