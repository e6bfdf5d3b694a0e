-- Geometry on the sphere, and what makes two things one shell.

-- The angle between two Galactic positions, in arcmin.
CREATE MACRO separation_arcmin(l1_deg, b1_deg, l2_deg, b2_deg) AS
    120 * degrees(asin(sqrt(least(1,
        pow(sin(radians(b1_deg - b2_deg) / 2), 2)
        + cos(radians(b1_deg)) * cos(radians(b2_deg)) * pow(sin(radians(l1_deg - l2_deg) / 2), 2)))))
    + 0 * (l1_deg + b1_deg + l2_deg + b2_deg);  -- least() would drop a NULL

-- Whether a longitude lies on the arc east from one longitude to another, which may cross zero.
CREATE MACRO in_longitudes(l_deg, from_deg, to_deg) AS
    CASE WHEN from_deg <= to_deg THEN l_deg BETWEEN from_deg AND to_deg ELSE l_deg >= from_deg OR l_deg <= to_deg END;

-- Whether two rows are the same shell: radii within a factor of 1.5, velocities within half the larger expansion
-- velocity, and centres within half the smaller radius.
CREATE MACRO same_shell(one, other) AS
    one['radius_arcmin'] <= 1.5 * other['radius_arcmin'] AND other['radius_arcmin'] <= 1.5 * one['radius_arcmin']
    AND abs(one['v_lsr_kms'] - other['v_lsr_kms']) <= greatest(one['v_exp_kms'], other['v_exp_kms'], 0) / 2
    AND separation_arcmin(one['l_deg'], one['b_deg'], other['l_deg'], other['b_deg'])
        <= least(one['radius_arcmin'], other['radius_arcmin']) / 2;

-- Joins by position go through grids of 2^level cells around the equator, so that they take linear time.
-- This is the finest level whose cells are at least that wide.
CREATE MACRO _level(width_arcmin) AS floor(log2(21600 / least(greatest(width_arcmin, 1), 21600)))::INTEGER;

CREATE MACRO _step(angle_deg, level) AS floor(angle_deg / 360 * (1 << level))::BIGINT;

CREATE MACRO _cell_number(level, ring, sector) AS ((ring << 16) + (sector & ((1 << level) - 1))) * 16 + level;

CREATE MACRO _cell(l_deg, b_deg, level) AS _cell_number(level, _step(b_deg + 180, level), _step(l_deg + 360, level));

-- Each row of a table with l_deg, b_deg, reach_deg and level, once for every cell that its circle may touch.
CREATE MACRO _with_cells(circles) AS TABLE
    SELECT *, _cell_number(level, ring, unnest(generate_series(
        _step(l_deg + 360 - half_width_deg, level),
        least(_step(l_deg + 360 + half_width_deg, level), _step(l_deg + 360 - half_width_deg, level) + (1 << level) - 1)
    ))) AS cell
    FROM (
        SELECT *,
            CASE WHEN abs(b_deg) + reach_deg >= 90 THEN 180
                ELSE least(180, reach_deg / cos(radians(abs(b_deg) + reach_deg))) END AS half_width_deg,
            unnest(generate_series(
                _step(greatest(b_deg - reach_deg, -90) + 180, level), _step(least(b_deg + reach_deg, 90) + 180, level)
            )) AS ring
        FROM query_table(circles));

-- Every pair of a row of one table and a row of another that are the same shell. Both tables have an id.
CREATE MACRO _same_pairs(ones, others) AS TABLE
    WITH circles AS (
        SELECT id, l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms, radius_arcmin / 120 AS reach_deg,
            unnest(generate_series(_level(radius_arcmin * 1.5), _level(radius_arcmin / 1.5)))::INTEGER AS level
        FROM query_table(ones)
    )
    SELECT one.id AS one_id, other.id AS other_id
    FROM (SELECT id, l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms, cell FROM _with_cells('circles')) one
    JOIN (
        SELECT id, l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms, _cell(l_deg, b_deg, _level(radius_arcmin)) AS cell
        FROM query_table(others)
    ) other ON one.cell = other.cell AND same_shell(one, other);

-- Merges a table whose id is its rank: each row that gives way, with the better row that stands for it. A row gives
-- way only to one that stays, so that in a chain of likenesses nothing is lost to a shell that it does not resemble.
CREATE MACRO _merges(ranked) AS TABLE
    WITH RECURSIVE rounds AS (
        SELECT one_id AS id, other_id AS best_id, false AS settled
        FROM _same_pairs(ranked, ranked) WHERE other_id < one_id
        UNION ALL (
            WITH pending AS (SELECT id, best_id FROM rounds WHERE NOT settled),
            taken AS (
                SELECT id, min(best_id) AS best_id FROM pending
                WHERE best_id NOT IN (SELECT id FROM pending) GROUP BY id
            )
            SELECT id, best_id, true FROM taken
            UNION ALL
            SELECT id, best_id, false FROM pending
            WHERE id NOT IN (SELECT id FROM taken) AND best_id NOT IN (SELECT id FROM taken)
        )
    )
    SELECT id, best_id FROM rounds WHERE settled;
