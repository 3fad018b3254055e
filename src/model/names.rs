//! Helping with a misspelt name.

/// The candidate that `name` most likely stands for, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance takes time by the product of the lengths, and a name can come from outside.
    const MAX_NAME_BYTES: usize = 100;
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let name = name.to_lowercase();
    let candidates = candidates.into_iter().filter(|candidate| candidate.len() <= MAX_NAME_BYTES);
    let distances = candidates.map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate));
    let (distance, candidate) = distances.min_by_key(|(distance, _)| *distance)?;
    (distance <= name.chars().count().div_ceil(2)).then_some(candidate)
}
