-- What the runs found. A run is superseded, and leaves these views, once its cube has changed and been searched again.

-- Any published run, superseded or not.
CREATE VIEW all_runs AS
    WITH moves AS (
        SELECT * FROM stored_cube_moves
        QUALIFY row_number() OVER (PARTITION BY run_id, started_at ORDER BY move DESC, moved_path) = 1
    ),
    located AS (
        SELECT stored_runs.* REPLACE (
            coalesce(moved_path, cube_path) AS cube_path, coalesce(moved_mtime_ns, cube_mtime_ns) AS cube_mtime_ns
        )
        FROM stored_runs LEFT JOIN moves USING (run_id, started_at)
    )
    SELECT *,
        (cube_bytes, cube_mtime_ns) IS DISTINCT FROM first((cube_bytes, cube_mtime_ns)) OVER latest_first
            AND (cube_checksum = first(cube_checksum) OVER latest_first) IS NOT TRUE
            AS is_superseded -- The cube has changed, and was searched again
    FROM located WINDOW latest_first AS (PARTITION BY cube_path ORDER BY started_at DESC, run_id);

-- A finished run.
CREATE VIEW runs AS SELECT * EXCLUDE (is_superseded) FROM all_runs WHERE NOT is_superseded;

-- A step of a run, as in Table 2 of Daigle et al. (2003).
CREATE VIEW stages AS SELECT * FROM stored_stages SEMI JOIN runs USING (run_id);

-- A voxel whose score is above the floor in its run's settings.
CREATE VIEW pixel_scores AS SELECT * FROM stored_pixel_scores SEMI JOIN runs USING (run_id);

-- A connected patch of high scores in one channel.
CREATE VIEW blobs AS SELECT * FROM stored_blobs SEMI JOIN runs USING (run_id);

-- The best of the later measurements of a shell at one geometry.
CREATE VIEW _measurements AS
    SELECT is_of_run, shell AS again FROM stored_measurements
    QUALIFY 1 = row_number() OVER (
        PARTITION BY shell.candidate_id, shell.l_deg, shell.b_deg, shell.v_lsr_kms, shell.radius_arcmin, shell.v_exp_kms
        ORDER BY shell.measurement_version DESC, is_of_run DESC
    );

-- A shell as one run saw it.
CREATE VIEW candidates AS
    WITH later AS (SELECT again.* FROM _measurements WHERE is_of_run),
    current AS (
        SELECT * FROM (SELECT * FROM stored_candidates ANTI JOIN later USING (candidate_id) UNION ALL BY NAME FROM later)
        SEMI JOIN runs USING (run_id)
    )
    SELECT * FROM _renewed('current');

-- A shell injected into a run's cube, by the latest assessment of its completeness.
CREATE VIEW injections AS
    SELECT * FROM stored_injections SEMI JOIN runs USING (run_id)
    QUALIFY assessed_at = max(assessed_at) OVER (PARTITION BY run_id);

-- A score threshold, by the latest assessment of a run's reliability.
CREATE VIEW reliability AS
    SELECT * FROM stored_reliability SEMI JOIN runs USING (run_id)
    QUALIFY assessed_at = max(assessed_at) OVER (PARTITION BY run_id);

-- A candidate, with the candidate that stands for its shell until one is judged: an uncut one, then one that was
-- fitted, then one that was weighed after 0.1.0, then the one with the higher score. The pieces of a shell that the
-- edges of two cubes cut are one shell.
CREATE VIEW merged_candidates AS
    WITH found AS MATERIALIZED (SELECT * FROM candidates),  -- so that each run's file is opened once
    ranked AS MATERIALIZED (
        SELECT candidate_id, run_id, l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms,
            row_number() OVER (
                ORDER BY is_cut IS TRUE, radius_error_arcmin IS NULL, spin_temperature_k IS NULL, score DESC, candidate_id
            ) AS id,
            hash(l_min_deg, l_max_deg, b_min_deg, b_max_deg, v_min_kms, v_max_kms) AS footprint,
            is_cut IS NOT FALSE AND (v_lsr_kms - v_exp_kms <= v_min_kms OR v_lsr_kms + v_exp_kms >= v_max_kms)
                AS is_cut_in_band,
            CASE WHEN is_cut_in_band OR is_cut IS NULL THEN _leaves_footprint(l_deg, b_deg, radius_arcmin, runs)
                ELSE is_cut END
                AS is_cut_on_sky
        FROM found JOIN runs USING (run_id)
    ),
    same AS MATERIALIZED (SELECT * FROM _same_pairs('ranked', 'ranked')),
    -- What one run tells apart stays apart: pieces merge if each is the other's nearest, and has no twin in its run.
    nearest AS MATERIALIZED (
        SELECT * FROM _nearest_pieces('ranked')
        ANTI JOIN (SELECT one_id, run_id FROM same JOIN ranked ON id = other_id) USING (one_id, run_id)
    ),
    pairs AS (
        SELECT one_id, other_id FROM same
        UNION ALL SELECT one_id, other_id FROM nearest
        SEMI JOIN (SELECT other_id AS one_id, one_id AS other_id FROM nearest) USING (one_id, other_id)
    ),
    merges AS MATERIALIZED (SELECT * FROM _merges_of('pairs')),
    seen AS (
        SELECT best.candidate_id, list(member.run_id) AS other_runs
        FROM merges JOIN ranked member USING (id) JOIN ranked best ON best.id = best_id
        GROUP BY best.candidate_id
    ),
    best AS (
        SELECT member.candidate_id, best.candidate_id AS best_candidate_id
        FROM merges JOIN ranked member USING (id) JOIN ranked best ON best.id = best_id
    ),
    steps AS (
        SELECT run_id, min_score, expected_false,
            lead(min_score, 1, 2) OVER (PARTITION BY run_id ORDER BY min_score) AS next_score
        FROM reliability
    )
    SELECT found.*,
        expected_false
            AS expected_false, -- False candidates expected in its run at this score or above, once the run is assessed
        coalesce(best_candidate_id, candidate_id) AS best_candidate_id, -- The candidate that represents its shell
        CASE WHEN other_runs IS NULL THEN found.run_id
            ELSE array_to_string(list_sort(list_distinct(list_append(other_runs, found.run_id))), ' ')
        END AS seen_by -- The run_id of every current run that found this shell, separated by spaces
    FROM found
    LEFT JOIN best USING (candidate_id)
    LEFT JOIN seen USING (candidate_id)
    LEFT JOIN steps ON steps.run_id = found.run_id AND score >= min_score AND score < next_score;
