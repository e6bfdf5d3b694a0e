-- What reviewers said, and the shells on the sky.

-- Anything that a reviewer ever did to a shell: a verdict, note, correction, distance or accepted match.
CREATE VIEW review_log AS
    SELECT shell.name AS name, -- The shell's name
        shell.candidate_id AS candidate_id, -- The candidate that was judged
        * EXCLUDE (retracts),
        review_id IN (SELECT retracts FROM stored_reviews WHERE retracts IS NOT NULL)
            AS is_retracted -- The reviewer has undone it
    FROM stored_reviews
    WHERE shell.candidate_id IS NOT NULL;  -- neither an undo nor a half-written line

-- A verdict ever given.
CREATE VIEW reviews AS
    SELECT name, verdict, reviewer, note, reviewed_at, is_retracted, candidate_id, review_id,
        shell.l_deg AS l_deg, -- [deg] Galactic longitude of the shell, as its run measured it
        shell.b_deg AS b_deg, -- [deg] Galactic latitude
        shell.v_lsr_kms AS v_lsr_kms, -- [km/s] Systemic LSR velocity
        shell.radius_arcmin AS radius_arcmin, -- [arcmin] Radius
        shell.v_exp_kms AS v_exp_kms -- [km/s] Expansion velocity
    FROM review_log
    WHERE verdict IS NOT NULL;

-- A shell that a reviewer has touched. Where two candidates of one shell were judged, the first stands for it.
CREATE VIEW _judged AS
    WITH standing AS MATERIALIZED (SELECT * FROM review_log WHERE NOT is_retracted),
    ranked AS MATERIALIZED (
        SELECT candidate_id, first(shell.l_deg) AS l_deg, first(shell.b_deg) AS b_deg,
            first(shell.v_lsr_kms) AS v_lsr_kms, first(shell.radius_arcmin) AS radius_arcmin,
            first(shell.v_exp_kms) AS v_exp_kms, row_number() OVER (ORDER BY min(reviewed_at), candidate_id) AS id
        FROM standing GROUP BY candidate_id
    ),
    entries AS (
        SELECT standing.*, ranked.id, coalesce(best_id, ranked.id) AS shell_id,
            verdict IS NOT NULL AND reviewed_at = max(reviewed_at) FILTER (verdict IS NOT NULL)
                OVER (PARTITION BY shell_id, reviewer) AS counts
        FROM standing JOIN ranked USING (candidate_id) LEFT JOIN _merges('ranked') USING (id)
    )
    SELECT arg_min(shell, id) AS automatic,
        arg_max(corrected, reviewed_at) AS corrected,
        list(DISTINCT candidate_id) AS judged_ids,
        CASE WHEN min(verdict) FILTER (counts) <> max(verdict) FILTER (counts) THEN 'disputed'
            ELSE min(verdict) FILTER (counts) END AS verdict,
        count(DISTINCT reviewer) FILTER (counts) AS reviewers,
        arg_max(note, reviewed_at) AS note,
        arg_max(duplicate_of, reviewed_at) FILTER (counts) AS duplicate_of,
        arg_max({'kpc': distance_kpc, 'error_kpc': distance_error_kpc}, reviewed_at)
            FILTER (distance_kpc IS NOT NULL) AS given,
        arg_max({
            'list': accepted_list, 'object': accepted_object,
            'kpc': accepted_distance_kpc, 'error_kpc': accepted_distance_error_kpc
        }, reviewed_at) FILTER (accepted_object IS NOT NULL) AS accepted
    FROM entries GROUP BY shell_id;

-- A judged shell, and the best candidate of a shell that it takes the place of: one like it as found, or as corrected.
CREATE VIEW _claims AS
    WITH places AS (
        SELECT id, place.l_deg, place.b_deg, place.v_lsr_kms, place.radius_arcmin, place.v_exp_kms
        FROM (SELECT automatic.candidate_id AS id, unnest([automatic, corrected]) AS place FROM _judged)
        WHERE place IS NOT NULL
    ),
    best AS (SELECT *, candidate_id AS id FROM merged_candidates WHERE candidate_id = best_candidate_id)
    SELECT DISTINCT one_id AS judged_id, other_id AS candidate_id FROM _same_pairs('places', 'best');

-- A row of `shells`, or a shell that its reviewers marked as a duplicate.
CREATE VIEW all_shells AS
    WITH seen AS (
        SELECT judged_id, array_to_string(list_sort(list_distinct(flatten(list(string_split(seen_by, ' '))))), ' ') AS seen_by
        FROM _claims JOIN merged_candidates USING (candidate_id) GROUP BY judged_id
    ),
    joined AS (
        SELECT * EXCLUDE (best_candidate_id)
        FROM merged_candidates ANTI JOIN _claims USING (candidate_id)
        WHERE candidate_id = best_candidate_id
        UNION ALL BY NAME
        SELECT shown.*, expected_false, seen_by,
            verdict AS verdict, -- shell, likely, unsure or false; disputed if reviewers differ; NULL if not yet judged
            reviewers AS reviewers, -- How many reviewers have given a verdict
            note AS note, -- The latest note
            duplicate_of AS duplicate_of, -- The shell that a reviewer says this one repeats
            corrected IS NOT NULL AS is_corrected, -- A reviewer has corrected the centre, radius or velocities
            automatic.l_deg AS auto_l_deg, -- [deg] Longitude before any correction
            automatic.b_deg AS auto_b_deg, -- [deg] Latitude before any correction
            automatic.v_lsr_kms AS auto_v_lsr_kms, -- [km/s] Systemic velocity before any correction
            automatic.radius_arcmin AS auto_radius_arcmin, -- [arcmin] Radius before any correction
            automatic.v_exp_kms AS auto_v_exp_kms, -- [km/s] Expansion velocity before any correction
            accepted.list AS accepted_list, -- The list of the match that a reviewer accepted
            accepted.object AS accepted_object, -- The object of that match
            CASE WHEN given IS NOT NULL THEN 'reviewer' WHEN accepted.kpc IS NOT NULL THEN 'match' END AS _source,
            coalesce(given.kpc, accepted.kpc) AS _kpc,
            CASE WHEN given IS NOT NULL THEN given.error_kpc ELSE accepted.error_kpc END AS _error_kpc
        FROM (SELECT *, coalesce(corrected, automatic) AS shown FROM _judged)
        LEFT JOIN seen ON judged_id = automatic.candidate_id
        LEFT JOIN (SELECT candidate_id, expected_false FROM merged_candidates) found
            ON found.candidate_id = automatic.candidate_id
    ),
    placed AS (
        SELECT * EXCLUDE (_source, _kpc, _error_kpc) REPLACE (
                coalesce(reviewers, 0) AS reviewers,
                is_corrected IS TRUE AS is_corrected,
                coalesce(auto_l_deg, l_deg) AS auto_l_deg,
                coalesce(auto_b_deg, b_deg) AS auto_b_deg,
                coalesce(auto_v_lsr_kms, v_lsr_kms) AS auto_v_lsr_kms,
                coalesce(auto_radius_arcmin, radius_arcmin) AS auto_radius_arcmin,
                coalesce(auto_v_exp_kms, v_exp_kms) AS auto_v_exp_kms
            ),
            coalesce(_kpc, distance_near_kpc)
                AS distance_kpc, -- [kpc] Adopted distance: a reviewer's, else an accepted match's, else the kinematic one
            CASE WHEN _kpc IS NULL THEN distance_near_error_kpc ELSE _error_kpc END
                AS distance_error_kpc, -- [kpc] Error of the adopted distance
            coalesce(_source, CASE WHEN distance_far_kpc IS NOT NULL THEN 'kinematic near'
                WHEN distance_near_kpc IS NOT NULL THEN 'kinematic' END)
                AS distance_source -- reviewer, match, kinematic, or "kinematic near" where there is a far one too
        FROM joined
    )
    SELECT * FROM with_physics('placed');

-- A shell on the sky, once, whichever runs saw it. A judged shell keeps the measurements that were judged, with any
-- corrections, and stays when its run has gone. One that a reviewer added has no run and no score.
CREATE VIEW shells AS SELECT * FROM all_shells WHERE verdict IS DISTINCT FROM 'duplicate';
