-- From what was observed, and a distance, to size, mass, age and energy. Masses and densities are of HI alone.

-- The length in pc that an angle spans at a distance.
CREATE MACRO length_pc(angle_arcmin, distance_kpc) AS radians(angle_arcmin / 60) * distance_kpc * 1000;

-- The mass of optically thin HI in solar masses: 0.01460 per square pc and K km/s. NULL unless it is positive.
CREATE MACRO hi_mass_msun(k_kms_arcmin2, distance_kpc) AS
    CASE WHEN k_kms_arcmin2 > 0 THEN 0.01460 * k_kms_arcmin2 * pow(length_pc(1, distance_kpc), 2) END;

-- The density in atoms per cubic cm of a mass spread through a sphere.
CREATE MACRO density_cm3(mass_msun, radius_pc) AS mass_msun / (0.1035 * pow(nullif(radius_pc, 0), 3));

-- The kinetic energy of an expanding mass, in erg.
CREATE MACRO kinetic_energy_erg(mass_msun, v_exp_kms) AS 9.94e42 * mass_msun * pow(v_exp_kms, 2);

-- The energy in erg of one explosion that would leave such a shell (Chevalier 1974).
CREATE MACRO explosion_energy_erg(density_cm3, radius_pc, v_exp_kms) AS
    5.3e43 * pow(density_cm3, 1.12) * pow(radius_pc, 3.12) * pow(v_exp_kms, 1.4);

-- The age in Myr, where k is 0.6 for a wind, 2/7 for an old remnant and 1 for free expansion.
CREATE MACRO age_myr(radius_pc, v_exp_kms, k) AS 0.978 * k * radius_pc / nullif(v_exp_kms, 0);

-- An error as a share of its value. One that was not measured adds nothing.
CREATE MACRO _share(error, measured) AS coalesce(error / nullif(measured, 0), 0);

-- Each row of a table of candidates that also has distance_kpc and distance_error_kpc, with its physics. The errors of
-- distance, angular radius, velocity and brightness are taken as independent, and carried to first order.
CREATE MACRO with_physics(candidates_at_distances) AS TABLE
    WITH sized AS (
        SELECT *,
            length_pc(radius_arcmin, distance_kpc) AS _radius_pc,
            hi_mass_msun(missing_k_kms_arcmin2, distance_kpc) AS _missing_msun,
            hi_mass_msun(wall_k_kms_arcmin2, distance_kpc) AS _swept_msun,
            pow(distance_error_kpc / distance_kpc, 2) AS _distance,  -- this and the next are relative variances
            pow(_share(radius_error_arcmin, radius_arcmin), 2) AS _angle,
            pow(_share(v_exp_error_kms, v_exp_kms), 2) AS _speed,
            pow(_share(missing_error_k_kms_arcmin2, missing_k_kms_arcmin2), 2) AS _missing,
            pow(_share(wall_error_k_kms_arcmin2, wall_k_kms_arcmin2), 2) AS _wall
        FROM query_table(candidates_at_distances)
    )
    SELECT * EXCLUDE (_radius_pc, _missing_msun, _swept_msun, _distance, _angle, _speed, _missing, _wall),
        _radius_pc AS radius_pc, -- [pc] Radius
        _radius_pc * sqrt(_distance + _angle) AS radius_error_pc, -- [pc] Error of the radius
        1000 * distance_kpc * sin(radians(b_deg)) AS height_pc, -- [pc] Height above the plane b = 0
        abs(height_pc) * sqrt(_distance) AS height_error_pc, -- [pc] Error of the height
        _missing_msun AS missing_mass_msun, -- [solMass] HI mass that the cavity lacks
        _missing_msun * sqrt(4 * _distance + _missing)
            AS missing_mass_error_msun, -- [solMass] Error of the missing mass
        _swept_msun AS swept_mass_msun, -- [solMass] HI mass of the wall, above the surroundings
        _swept_msun * sqrt(4 * _distance + _wall) AS swept_mass_error_msun, -- [solMass] Error of the swept mass
        density_cm3(_missing_msun, _radius_pc)
            AS ambient_density_cm3, -- [cm-3] Density of the missing mass, spread through the cavity
        ambient_density_cm3 * sqrt(_distance + 9 * _angle + _missing)
            AS ambient_density_error_cm3, -- [cm-3] Error of the ambient density
        age_myr(_radius_pc, v_exp_kms, 0.6) AS age_myr, -- [Myr] Age, if a wind blew the shell
        age_myr * sqrt(_distance + _angle + _speed) AS age_error_myr, -- [Myr] Error of the age
        kinetic_energy_erg(_swept_msun, v_exp_kms) AS kinetic_energy_erg, -- [erg] Kinetic energy of the swept mass
        kinetic_energy_erg * sqrt(4 * _distance + _wall + 4 * _speed)
            AS kinetic_energy_error_erg, -- [erg] Error of the kinetic energy
        explosion_energy_erg(ambient_density_cm3, _radius_pc, v_exp_kms)
            AS explosion_energy_erg, -- [erg] Energy of one explosion that would leave this shell (Chevalier 1974)
        -- That energy goes as distance^2 angle^-0.24 speed^1.4 missing^1.12.
        explosion_energy_erg * sqrt(4 * _distance + 0.24^2 * _angle + 1.4^2 * _speed + 1.12^2 * _missing)
            AS explosion_energy_error_erg -- [erg] Error of the explosion energy
    FROM sized;
