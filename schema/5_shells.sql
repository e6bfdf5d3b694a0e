-- What reviewers said, and the shells on the sky.

-- Anything that a reviewer ever did to a shell: a verdict, note, correction, distance or accepted match.
CREATE VIEW review_log AS
    SELECT shell.name AS name, -- The shell's name
        shell.candidate_id AS candidate_id, -- The candidate that was judged
        * EXCLUDE (retracts),
        review_id IN (SELECT retracts FROM stored_reviews WHERE retracts IS NOT NULL)
            AS is_retracted -- The reviewer has undone it
    FROM stored_reviews
    WHERE shell.candidate_id IS NOT NULL  -- neither an undo nor a half-written line
    QUALIFY row_number() OVER (PARTITION BY review_id, shell.candidate_id) = 1;  -- a file may have been copied in twice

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
    WITH standing AS (SELECT * FROM review_log WHERE NOT is_retracted),
    firsts AS (SELECT candidate_id, arg_min(review_id, reviewed_at) AS review_id FROM standing GROUP BY candidate_id),
    ranked AS MATERIALIZED (
        SELECT candidate_id, review_id, shell.l_deg, shell.b_deg, shell.v_lsr_kms, shell.radius_arcmin, shell.v_exp_kms,
            row_number() OVER (ORDER BY reviewed_at, candidate_id) AS id
        FROM standing SEMI JOIN firsts USING (candidate_id, review_id)
    ),
    entries AS (
        SELECT standing.*, coalesce(best_id, ranked.id) AS shell_id,
            verdict IS NOT NULL AND reviewed_at = max(reviewed_at) FILTER (verdict IS NOT NULL)
                OVER (PARTITION BY shell_id, reviewer) AS counts
        FROM standing JOIN ranked USING (candidate_id) LEFT JOIN _merges('ranked') USING (id)
    ),
    opinions AS (
        SELECT shell_id AS id,
            list(candidate_id) AS judged_ids,
            CASE WHEN min(verdict) FILTER (counts) <> max(verdict) FILTER (counts) THEN 'disputed'
                ELSE min(verdict) FILTER (counts) END AS verdict,
            count(DISTINCT reviewer) FILTER (counts) AS reviewers,
            arg_max(note, reviewed_at) AS note,
            arg_max(duplicate_of, reviewed_at) FILTER (counts) AS duplicate_of,
            arg_max(corrected, reviewed_at) FILTER (corrected IS NOT NULL) AS corrected,
            arg_max({'kpc': distance_kpc, 'error_kpc': distance_error_kpc}, reviewed_at)
                FILTER (distance_kpc IS NOT NULL) AS given,
            arg_max({
                'list': accepted_list, 'object': accepted_object,
                'kpc': accepted_distance_kpc, 'error_kpc': accepted_distance_error_kpc
            }, reviewed_at) FILTER (accepted_object IS NOT NULL) AS accepted
        FROM entries GROUP BY shell_id
    )
    SELECT standing.shell AS automatic, opinions.* EXCLUDE (id)
    FROM opinions JOIN ranked USING (id) JOIN standing USING (candidate_id, review_id);

-- A judged shell, with the candidates whose place it takes: those like it as it was found, or as it was corrected.
CREATE VIEW _claiming AS
    WITH judged AS MATERIALIZED (SELECT * FROM _judged),
    places AS (
        SELECT id, place.l_deg, place.b_deg, place.v_lsr_kms, place.radius_arcmin, place.v_exp_kms
        FROM (SELECT automatic.candidate_id AS id, unnest([automatic, corrected]) AS place FROM judged)
        WHERE place IS NOT NULL
    ),
    found AS (
        SELECT *, {'candidate': candidate_id, 'runs': seen_by, 'false': expected_false} AS id FROM merged_candidates
    ),
    claims AS (
        SELECT one_id, list(other_id.candidate) AS claimed_ids,
            array_to_string(list_sort(list_distinct(string_split(string_agg(other_id.runs, ' '), ' '))), ' ')
                AS seen_by,
            min(other_id['false']) FILTER (other_id.candidate = one_id) AS expected_false
        FROM _same_pairs('places', 'found') GROUP BY one_id
    )
    SELECT * EXCLUDE (one_id) FROM judged LEFT JOIN claims ON one_id = automatic.candidate_id;

-- A row of `shells`, or a shell that its reviewers marked as a duplicate.
CREATE VIEW all_shells AS
    WITH judged AS (SELECT *, coalesce(corrected, automatic) AS shown FROM _claiming),
    joined AS (
        SELECT * EXCLUDE (best_candidate_id)
        FROM merged_candidates ANTI JOIN (SELECT unnest(claimed_ids) AS candidate_id FROM judged) USING (candidate_id)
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
        FROM judged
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
                AS distance_kpc, -- [kpc] Adopted distance: a reviewer's, else an accepted match's, else kinematic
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
