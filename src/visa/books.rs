//! What `verify` checks of pages and history.

use crate::engine::{
    cases,
    maintenance::{erase::ERASED_RECORDS, verify::Invariant},
    records,
};

pub(super) fn checks() -> Vec<Invariant> {
    let records = records::VIEW;
    let cases = cases::VIEW;
    let pages = [
        "SELECT case_id || ' page ' || page || ' has ' || items || ' items, but saved, duplicates and ignored add up to '
             || (saved + duplicates + ignored) FROM bq_pages WHERE items <> saved + duplicates + ignored"
            .into(),
        format!(
            "SELECT p.case_id || ' page ' || page || ' saved ' || saved || ' records, but ' || coalesce(n, 0) || ' exist'
             FROM bq_pages p JOIN {cases} c ON c.id = p.case_id
             LEFT JOIN (SELECT page_id, count(*) AS n FROM (SELECT page_id FROM {records} t UNION ALL
                 SELECT page_id FROM {ERASED_RECORDS} e) AS known WHERE page_id IS NOT NULL GROUP BY page_id) r
             ON r.page_id = p.id WHERE coalesce(n, 0) > saved OR (coalesce(n, 0) < saved AND c.created_at >= $2)"
        ),
        "SELECT case_id || ' page ' || page || ' queued ' || queued || ' records, but saved ' || saved || ' and its mark is '
             || mark FROM bq_pages WHERE queued <> saved OR (queued IS NOT NULL AND mark <> 'Yes')"
            .into(),
    ];
    let history = [
        format!(
            "SELECT 'record ' || t.id || ' is ' || t.state || ' and has ' || coalesce(n, 0) || ' lines of history' FROM {records} t
             LEFT JOIN (SELECT record_id, count(*) AS n FROM bq_history GROUP BY record_id) h ON h.record_id = t.id
             WHERE t.kind = 'visa' AND coalesce(n, 0) <> CASE WHEN t.state = 'completed' THEN 1 ELSE 0 END"
        ),
        "SELECT role || ' dispute ' || visa_case_number || ' is at ' || assignment || ', which is not where its history ends'
         FROM bq_disputes d WHERE moves > 0 AND assignment <> coalesce((SELECT moved_to FROM bq_history
             WHERE visa_case_number = d.visa_case_number AND role = d.role AND line = d.moves), '')"
            .into(),
    ];
    let unqueued = format!(
        "SELECT t.id, t.state FROM {records} t JOIN bq_pages p ON p.id = t.page_id
         WHERE t.state = 'parked' AND t.requeue_id IS NULL AND p.queued IS NOT NULL"
    );
    let unlisted = "SELECT role || ' dispute ' || visa_case_number || ' cannot be found by its last four digits' FROM bq_disputes d
        WHERE listed = 1 AND last_four <> '' AND ltrim(last_four, '0123456789') = '' AND NOT EXISTS (SELECT 1 FROM bq_dispute_words w
        WHERE w.word = d.last_four AND w.visa_case_number = d.visa_case_number AND w.role = d.role)";
    let mut checks = Vec::from(pages.map(|select| Invariant::Report("pages", select)));
    checks.extend(history.map(|select| Invariant::Report("history", select)));
    checks.push(Invariant::Stuck("pages", unqueued, "still waits for its mark, though its page is queued"));
    checks.push(Invariant::Report("search", unlisted.into()));
    checks
}
