-- Maps and cubes of other wavelengths, and what they show at each shell.

-- A file of any edition of an image.
CREATE TABLE stored_images (
    image VARCHAR, -- Name of the image
    kind VARCHAR, -- map or cube
    unit VARCHAR, -- Unit of its pixels
    path VARCHAR, -- Where the file was
    file_bytes BIGINT, -- [byte] Size of the file
    file_mtime_ns BIGINT, -- [ns] When the file was last changed, since 1970
    l_deg DOUBLE, -- [deg] Galactic longitude of its middle
    b_deg DOUBLE, -- [deg] Galactic latitude of its middle
    reach_arcmin DOUBLE, -- [arcmin] Radius of a circle about the middle that holds all of it
    v_min_kms DOUBLE, -- [km/s] Lowest LSR velocity of a cube
    v_max_kms DOUBLE, -- [km/s] Highest LSR velocity of a cube
    levels VARCHAR, -- Its contour levels, separated by commas; NULL if they are chosen for each field
    reading VARCHAR, -- The options that the file is read with, as JSON
    edition BIGINT, -- It orders the images; of two with one name, the higher is used
    added_at TIMESTAMP -- When the image was added, in UTC
);

-- An image, measured over one geometry.
CREATE TABLE stored_counterparts (
    edition BIGINT, -- The image
    l_deg DOUBLE, -- [deg] As in shells
    b_deg DOUBLE, -- [deg] As in shells
    v_lsr_kms DOUBLE, -- [km/s] As in shells
    radius_arcmin DOUBLE, -- [arcmin] As in shells
    v_exp_kms DOUBLE, -- [km/s] As in shells
    axis_ratio DOUBLE, -- As in shells
    angle_deg DOUBLE, -- [deg] As in shells
    inside DOUBLE, -- The image's mean within 0.7 radii of the centre; a cube is first summed over v_lsr_kms ± v_exp_kms
    wall DOUBLE, -- Its mean from 0.8 to 1.2 radii, along the fitted ellipse
    around DOUBLE, -- Its mean from 1.4 to 2 radii
    coverage DOUBLE, -- Fraction of the sky within 2 radii, and of the shell's velocities, that the image covers
    remark VARCHAR, -- Why values are missing, or come from only a part of the field
    is_final BOOLEAN -- False if a file could not be read. Such a row is not stored, and is tried again
);

-- A file of an image.
CREATE VIEW images AS SELECT * FROM stored_images QUALIFY edition = max(edition) OVER (PARTITION BY image);

-- A shell and an image, with the measurement of the shell's present geometry if there is one.
CREATE VIEW _shells_in_images AS
    WITH pairs AS (
        SELECT candidate_id, l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms, axis_ratio, angle_deg, named.*
        FROM _bare_shells CROSS JOIN (SELECT DISTINCT image, kind, unit, edition FROM images) named
    )
    SELECT pairs.*, inside, wall, around, coverage, remark, is_final
    FROM pairs LEFT JOIN stored_counterparts known
        ON pairs.edition = known.edition AND pairs.l_deg = known.l_deg AND pairs.b_deg = known.b_deg
        AND pairs.v_lsr_kms = known.v_lsr_kms AND pairs.radius_arcmin = known.radius_arcmin
        AND pairs.v_exp_kms IS NOT DISTINCT FROM known.v_exp_kms
        AND pairs.axis_ratio IS NOT DISTINCT FROM known.axis_ratio
        AND pairs.angle_deg IS NOT DISTINCT FROM known.angle_deg
    QUALIFY row_number() OVER (PARTITION BY candidate_id, pairs.edition) = 1;

-- A geometry that has yet to be measured in an image. Neighbours come together, since they share files.
CREATE VIEW _unmeasured AS
    SELECT DISTINCT edition, l_deg, b_deg, v_lsr_kms, radius_arcmin, v_exp_kms, axis_ratio, angle_deg
    FROM _shells_in_images WHERE is_final IS NULL ORDER BY floor(l_deg / 2), b_deg;

-- A shell and an image. A mean is NULL where the image covers less than a quarter of its zone.
CREATE VIEW counterparts AS
    SELECT candidate_id, image, inside, wall, around,
        CASE WHEN kind = 'cube' THEN concat_ws(' ', unit, 'km/s') ELSE unit END AS unit, -- Unit of the three means
        coverage,
        CASE WHEN is_final IS NULL THEN 'not measured yet: query counterparts once with hishells sql' ELSE remark END
            AS remark -- Why values are missing, or come from only a part of the field
    FROM _shells_in_images;
