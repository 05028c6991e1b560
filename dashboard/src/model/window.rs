//! One page of a longer list.

/// The rows that a page shows.
pub(crate) struct Window {
    pub rows: std::ops::Range<usize>,
    pub page: usize,
    pub pages: usize,
}

impl Window {
    /// A page past the last is the last, since a list may shrink under its reader.
    pub(crate) fn new(total: usize, size: usize, page: usize) -> Self {
        let pages = total.div_ceil(size).max(1);
        let page = page.min(pages - 1);
        Self { rows: page * size..total.min((page + 1) * size), page, pages }
    }
}
