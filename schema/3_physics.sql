-- From what was observed, and a distance, to size, mass, age and energy. Masses and densities are of HI alone,
-- without helium, and allow for opacity, unless their names say otherwise.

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

-- The mass of gas with its helium, over that of its hydrogen.
CREATE MACRO helium_factor() AS 1.36::DOUBLE;

-- The power in erg/s of a wind that would blow such a shell (Weaver et al. 1977): 17.9 rho R^2 v^3, with helium in rho.
CREATE MACRO wind_luminosity_erg_s(density_cm3, radius_pc, v_exp_kms) AS
    2.855e29 * helium_factor() * density_cm3 * pow(radius_pc, 2) * pow(v_exp_kms, 3);

-- What a user gave that is not a distance, in one row: the catalog's spin temperature, and the runs with a disc.
CREATE VIEW _assumptions AS
    SELECT last(spin_temperature_k ORDER BY sequence) FILTER (run_id IS NULL) AS _given_spin_k,
        list(given ORDER BY sequence DESC) FILTER (coalesce(inclination_deg, layer_thickness_pc) IS NOT NULL) AS _discs
    FROM stored_run_distances given;

-- The brightness at which even gas would need the correction for opacity that was measured at one spin temperature.
CREATE MACRO _brightness_k(thin, corrected, spin_k) AS
    CASE WHEN corrected / nullif(thin, 0) > 1 THEN spin_k * least(1 - thin / corrected, 1 / 1.1) ELSE 0 END;

-- The lowest spin temperature that gas of this brightness is given. One that was measured above 125 K is already that.
CREATE MACRO _coldest_k(brightness_k, measured_at_k) AS
    CASE WHEN measured_at_k > 125 THEN measured_at_k ELSE least(125, 1.25 * brightness_k) END;

-- The mass of gas of this brightness over that of optically thin gas.
CREATE MACRO _opacity(brightness_k, spin_k) AS coalesce(1 / (1 - brightness_k / spin_k), 1);

-- The doubt of a quantity is carried as a spread: how far its 16% and 84% points lie `down` and `up`, in logarithms. A
-- measurement reaches equally far to each side, by so much that its interval is two errors wide and stays above zero.
-- This is the square of that reach. An error that was not measured adds nothing.
CREATE MACRO _variance(error, measured) AS
    coalesce(pow(ln(abs(error / nullif(measured, 0)) + sqrt(1 + pow(error / nullif(measured, 0), 2))), 2), 0);

-- The spread of the opacity of gas, between the ends of the spin temperature's interval.
CREATE MACRO _opacity_spread(brightness_k, spin) AS {
    'down': ln(_opacity(brightness_k, spin['k']) / _opacity(brightness_k, spin['high_k'])),
    'up': ln(_opacity(brightness_k, spin['low_k']) / _opacity(brightness_k, spin['k']))
};

-- A quantity that goes as a `power` of the distance and as a `gas_power` of the opacity, with its 16% and 84% points.
-- Their spreads and the `variance` from all else add in quadrature.
CREATE MACRO _with_interval(quantity, power, distance, gas_power, opacity, variance) AS {
    'value': quantity,
    'low': quantity * exp(-sqrt(pow(power * CASE WHEN power > 0 THEN distance['down'] ELSE distance['up'] END, 2)
        + pow(gas_power * opacity['down'], 2) + variance)),
    'high': quantity * exp(sqrt(pow(power * CASE WHEN power > 0 THEN distance['up'] ELSE distance['down'] END, 2)
        + pow(gas_power * opacity['up'], 2) + variance))
};

-- The same, unless it `is_limit`. It is then raised to the 95% point of all that doubt, and has no interval.
CREATE MACRO _or_upper_limit(is_limit, quantity, power, distance, gas_power, opacity, variance) AS
    CASE WHEN is_limit THEN {
        'value': quantity * exp(sqrt(pow(power * CASE WHEN power > 0 THEN distance['most_up'] ELSE distance['most_down'] END, 2)
            + 1.645^2 * (pow(gas_power * opacity['up'], 2) + variance))),
        'low': NULL::DOUBLE, 'high': NULL::DOUBLE
    } ELSE _with_interval(quantity, power, distance, gas_power, opacity, variance) END;

CREATE MACRO _error(quantity) AS (quantity['high'] - quantity['low']) / 2;

-- Each row of a table of candidates, with its physics at the distance _kpc, whose interval is _low_kpc to _high_kpc.
-- A limit must also hold at _nearest_kpc and _furthest_kpc, where the other kinematic solution is possible.
-- _object_kind is that of the listed object whose shell it is.
CREATE MACRO _with_physics(candidates_at_distances) AS TABLE
    WITH _observed AS (
        SELECT *,
            length_pc(radius_arcmin, _kpc) AS _radius_pc,
            ln(_kpc / greatest(coalesce(_low_kpc, _kpc), _kpc / 1000)) AS _down,
            ln(coalesce(_high_kpc, _kpc) / _kpc) AS _up,
            missing_k_kms_arcmin2 IS NOT NULL AND spin_temperature_k IS NULL AS _is_of_0_1_0,
            -- A shell that shows no expansion has slowed to the dispersion of the gas around it, or below.
            v_exp_is_limit IS TRUE AND NOT _is_of_0_1_0 AS _is_stalled,
            cavity_is_detected IS FALSE AS _has_no_cavity,
            wall_is_detected IS FALSE AS _has_no_wall,
            missing_k_kms_arcmin2 IS NULL AS _is_fast,  -- it has no cavity to weigh, so its wall tells what gas was there
            _brightness_k(missing_k_kms_arcmin2, missing_corrected_k_kms_arcmin2, spin_temperature_k) AS _cavity_k,
            greatest(_brightness_k(wall_k_kms_arcmin2, wall_corrected_k_kms_arcmin2, spin_temperature_k),
                _has_no_wall::INTEGER * _cavity_k) AS _wall_k,
            [disc FOR disc IN _discs IF _is_within(l_deg, b_deg, v_lsr_kms, disc)][1] AS _disc
        FROM query_table(candidates_at_distances) CROSS JOIN _assumptions
    ),
    _assumed AS (
        SELECT *,
            {
                'down': _down, 'most_down': coalesce(ln(_kpc / _nearest_kpc), 1.645 * _down),
                'up': _up, 'most_up': coalesce(ln(_furthest_kpc / _kpc), 1.645 * _up)
            } AS _distance,
            -- A spin temperature that is not given lies between that of cold gas and infinity. Its middle keeps the masses
            -- of both within a third of the truth (benchmarks/masses.py), and rises steeply in gas that is too bright to be
            -- at 125 K. One that is given has a doubt of 20%.
            _coldest_k(greatest(_cavity_k, _wall_k), spin_temperature_k) AS _least_spin_k,
            CASE WHEN _given_spin_k IS NULL
                THEN {'k': 175 * (spin_temperature_k / 125)^4, 'low_k': greatest(120, _least_spin_k), 'high_k': 'inf'::DOUBLE}
                ELSE {
                    'k': greatest(_given_spin_k, _least_spin_k), 'low_k': greatest(0.8 * _given_spin_k, _least_spin_k),
                    'high_k': 1.2 * greatest(_given_spin_k, _least_spin_k)
                } END AS _spin,
            -- What is not detected has a limit of five errors, which holds nine times in ten in moving gas
            -- (benchmarks/masses.py). A wall may hide all that its cavity can lack.
            CASE WHEN _has_no_cavity THEN greatest(missing_k_kms_arcmin2, 0) + 5 * missing_error_k_kms_arcmin2
                ELSE missing_k_kms_arcmin2 END AS _missing_flux,
            CASE WHEN _has_no_wall THEN greatest(
                greatest(wall_k_kms_arcmin2, 0) + 5 * wall_error_k_kms_arcmin2,
                greatest(missing_k_kms_arcmin2, 0) + 5 * missing_error_k_kms_arcmin2
            ) ELSE wall_k_kms_arcmin2 END AS _wall_flux,
            CASE WHEN _is_stalled THEN dispersion_kms ELSE v_exp_kms END AS _speed_kms,
            coalesce(_object_kind = 'snr' OR morphology = 'fast' AND coalesce(_object_kind, '') NOT IN ('wr', 'hii'), false)
                AS _is_remnant,
            -- A hole in another galaxy is a cylinder through the gas layer, if that holds less than its sphere. The layer
            -- is as thick as the Milky Way's (Dickey and Lockman 1990) to a factor of 1.5, unless it is given.
            CASE WHEN _kpc >= 40 THEN coalesce(_disc['layer_thickness_pc'], 350) END AS _layer_pc,
            _layer_pc / cos(radians(coalesce(_disc['inclination_deg'], 0))) AS _depth_pc,
            CASE WHEN _depth_pc < 4 / 3 * _radius_pc THEN 2 ELSE 3 END AS _dimensions,
            CASE WHEN _dimensions = 2 AND _disc['layer_thickness_pc'] IS NULL THEN ln(1.5)^2 ELSE 0 END AS _layer_variance,
            _variance(radius_error_arcmin, radius_arcmin) AS _angle_variance,
            CASE WHEN _is_stalled THEN 0 ELSE _variance(v_exp_error_kms, v_exp_kms) END AS _speed_variance,
            CASE WHEN _has_no_cavity THEN 0 ELSE _variance(missing_error_k_kms_arcmin2, missing_k_kms_arcmin2) END
                AS _missing_variance,
            CASE WHEN _has_no_wall THEN 0 ELSE _variance(wall_error_k_kms_arcmin2, wall_k_kms_arcmin2) END AS _wall_variance
        FROM _observed
    ),
    _weighed AS (
        SELECT *,
            {'down': 0, 'up': 0} AS _exact,
            _opacity_spread(_cavity_k, _spin) AS _cavity_opacity,
            _opacity_spread(_wall_k, _spin) AS _wall_opacity,
            hi_mass_msun(_missing_flux, _kpc) AS _missing_thin_msun,
            hi_mass_msun(_wall_flux, _kpc) AS _swept_thin_msun,
            _missing_thin_msun * _opacity(_cavity_k, _spin['k']) AS _missing_msun,
            _swept_thin_msun * _opacity(_wall_k, _spin['k']) AS _swept_msun,
            CASE WHEN cavity_is_detected THEN hi_mass_msun(missing_corrected_k_kms_arcmin2, _kpc) END AS _missing_cold_msun,
            CASE WHEN wall_is_detected THEN hi_mass_msun(wall_corrected_k_kms_arcmin2, _kpc) END AS _swept_cold_msun
        FROM _assumed
    ),
    _derived AS (
        SELECT *,
            CASE WHEN _is_fast THEN _has_no_wall ELSE _has_no_cavity END AS _has_no_gas,
            CASE WHEN _is_fast THEN _wall_opacity ELSE _cavity_opacity END AS _gas_opacity,
            CASE WHEN _is_fast THEN _wall_variance ELSE _missing_variance END + _layer_variance AS _gas_variance,
            density_cm3(CASE WHEN _is_fast THEN _swept_msun ELSE _missing_msun END, _radius_pc)
                * greatest(1, 4 / 3 * _radius_pc / _depth_pc) AS _density_cm3,
            age_myr(_radius_pc, _speed_kms, CASE WHEN _is_remnant THEN 2 / 7 ELSE 0.6 END) AS _age_myr,
            CASE WHEN NOT _is_stalled THEN kinetic_energy_erg(_swept_msun, v_exp_kms) END AS _kinetic_erg,
            explosion_energy_erg(_density_cm3, _radius_pc, _speed_kms) AS _explosion_erg,
            wind_luminosity_erg_s(_density_cm3, _radius_pc, _speed_kms) AS _wind_erg_s,
            CASE WHEN _wall_flux > 0 THEN 1.823e18 * _wall_flux / (4 * pi() * pow(nullif(radius_arcmin, 0), 2)) END
                * _opacity(_wall_k, _spin['k']) AS _column_cm2
        FROM _weighed
    ),
    -- The density goes as mass / radius^dimensions, which gives the powers of the energy and the wind.
    _qualified AS (
        SELECT *,
            _with_interval(_radius_pc, 1, _distance, 0, _exact, _angle_variance) AS _radius,
            _with_interval(CASE WHEN _kpc < 40 THEN 1000 * _kpc END, 1, _distance, 0, _exact, 0) AS _height,
            _with_interval(length_pc(wall_thickness_arcmin, _kpc), 1, _distance, 0, _exact,
                _variance(wall_thickness_error_arcmin, wall_thickness_arcmin)) AS _thickness,
            _or_upper_limit(_has_no_cavity, _missing_msun, 2, _distance, 1, _cavity_opacity, _missing_variance) AS _missing,
            _or_upper_limit(_has_no_cavity, _missing_thin_msun, 2, _distance, 0, _exact, _missing_variance) AS _missing_thin,
            _with_interval(_missing_cold_msun, 2, _distance, 0, _exact, _missing_variance) AS _missing_cold,
            _or_upper_limit(_has_no_wall, _swept_msun, 2, _distance, 1, _wall_opacity, _wall_variance) AS _swept,
            _or_upper_limit(_has_no_wall, _swept_thin_msun, 2, _distance, 0, _exact, _wall_variance) AS _swept_thin,
            _with_interval(_swept_cold_msun, 2, _distance, 0, _exact, _wall_variance) AS _swept_cold,
            _or_upper_limit(_has_no_wall, _column_cm2, 0, {'down': 0, 'up': 0, 'most_down': 0, 'most_up': 0}, 1, _wall_opacity,
                4 * _angle_variance + _wall_variance) AS _column,
            _or_upper_limit(_has_no_gas, _density_cm3, 2 - _dimensions, _distance, 1, _gas_opacity,
                _dimensions^2 * _angle_variance + _gas_variance) AS _density,
            CASE WHEN _is_stalled THEN {
                'value': _age_myr * exp(-sqrt(_distance['most_down']^2 + 1.645^2 * _angle_variance)),
                'low': NULL::DOUBLE, 'high': NULL::DOUBLE
            } ELSE _with_interval(_age_myr, 1, _distance, 0, _exact, _angle_variance + _speed_variance) END AS _age,
            _or_upper_limit(_has_no_wall, _kinetic_erg, 2, _distance, 1, _wall_opacity, _wall_variance + 4 * _speed_variance)
                AS _kinetic,
            _or_upper_limit(_has_no_gas OR _is_stalled, _explosion_erg, 3.12 + 1.12 * (2 - _dimensions), _distance, 1.12, _gas_opacity,
                (3.12 - 1.12 * _dimensions)^2 * _angle_variance + 1.4^2 * _speed_variance + 1.12^2 * _gas_variance) AS _explosion,
            _or_upper_limit(_has_no_gas OR _is_stalled, _wind_erg_s, 4 - _dimensions, _distance, 1, _gas_opacity,
                (2 - _dimensions)^2 * _angle_variance + 9 * _speed_variance + _gas_variance) AS _wind
        FROM _derived
    )
    SELECT * EXCLUDE (
            _kpc, _low_kpc, _high_kpc, _nearest_kpc, _furthest_kpc, _object_kind, _given_spin_k, _discs, _radius_pc, _down,
            _up, _is_of_0_1_0, _is_stalled, _has_no_cavity, _has_no_wall, _is_fast, _cavity_k, _wall_k, _disc, _distance,
            _least_spin_k, _spin, _missing_flux, _wall_flux, _speed_kms, _is_remnant, _layer_pc, _depth_pc, _dimensions,
            _layer_variance, _angle_variance, _speed_variance, _missing_variance, _wall_variance, _exact, _cavity_opacity,
            _wall_opacity, _missing_thin_msun, _swept_thin_msun, _missing_msun, _swept_msun, _missing_cold_msun,
            _swept_cold_msun, _has_no_gas, _gas_opacity, _gas_variance, _density_cm3, _age_myr, _kinetic_erg,
            _explosion_erg, _wind_erg_s, _column_cm2, _radius, _height, _thickness, _missing, _missing_thin, _missing_cold,
            _swept, _swept_thin, _swept_cold, _column, _density, _age, _kinetic, _explosion, _wind
        ),
        _radius['value'] AS radius_pc, -- [pc] Radius
        _error(_radius) AS radius_error_pc, -- [pc] Error of the radius
        _radius['low'] AS radius_low_pc, -- [pc] 16% point of the radius
        _radius['high'] AS radius_high_pc, -- [pc] 84% point of the radius
        _height['value'] * sin(radians(b_deg))
            AS height_pc, -- [pc] Height above the plane b = 0; NULL beyond 40 kpc, which is in another galaxy
        _error(_height) * abs(sin(radians(b_deg))) AS height_error_pc, -- [pc] Error of the height
        CASE WHEN b_deg < 0 THEN _height['high'] ELSE _height['low'] END * sin(radians(b_deg))
            AS height_low_pc, -- [pc] 16% point of the height
        CASE WHEN b_deg < 0 THEN _height['low'] ELSE _height['high'] END * sin(radians(b_deg))
            AS height_high_pc, -- [pc] 84% point of the height
        _missing['value'] AS missing_mass_msun, -- [solMass] HI mass that the cavity lacks, allowing for opacity; no helium
        _error(_missing) AS missing_mass_error_msun, -- [solMass] Error of the missing mass
        _missing['low'] AS missing_mass_low_msun, -- [solMass] 16% point of the missing mass
        _missing['high'] AS missing_mass_high_msun, -- [solMass] 84% point of the missing mass
        _swept['value'] AS swept_mass_msun, -- [solMass] HI mass that the wall adds, allowing for opacity; no helium
        _error(_swept) AS swept_mass_error_msun, -- [solMass] Error of the swept mass
        _swept['low'] AS swept_mass_low_msun, -- [solMass] 16% point of the swept mass
        _swept['high'] AS swept_mass_high_msun, -- [solMass] 84% point of the swept mass
        _density['value'] AS ambient_density_cm3, -- [cm-3] HI density that the missing mass, or a fast shell's swept mass, had in the cavity
        _error(_density) AS ambient_density_error_cm3, -- [cm-3] Error of the ambient density
        _density['low'] AS ambient_density_low_cm3, -- [cm-3] 16% point of the ambient density
        _density['high'] AS ambient_density_high_cm3, -- [cm-3] 84% point of the ambient density
        _age['value'] AS age_myr, -- [Myr] Age, by the law of a wind or of a remnant
        _error(_age) AS age_error_myr, -- [Myr] Error of the age
        _age['low'] AS age_low_myr, -- [Myr] 16% point of the age
        _age['high'] AS age_high_myr, -- [Myr] 84% point of the age
        _kinetic['value'] AS kinetic_energy_erg, -- [erg] Kinetic energy of the swept HI, without helium; NULL where nothing shows expansion
        _error(_kinetic) AS kinetic_energy_error_erg, -- [erg] Error of the kinetic energy
        _kinetic['low'] AS kinetic_energy_low_erg, -- [erg] 16% point of the kinetic energy
        _kinetic['high'] AS kinetic_energy_high_erg, -- [erg] 84% point of the kinetic energy
        _explosion['value'] AS explosion_energy_erg, -- [erg] Energy of one explosion that would leave this shell (Chevalier 1974)
        _error(_explosion) AS explosion_energy_error_erg, -- [erg] Error of the explosion energy
        _explosion['low'] AS explosion_energy_low_erg, -- [erg] 16% point of the explosion energy
        _explosion['high'] AS explosion_energy_high_erg, -- [erg] 84% point of the explosion energy
        _wind['value'] AS wind_luminosity_erg_s, -- [erg/s] Power of a wind that would blow this shell, with helium (Weaver et al. 1977)
        _error(_wind) AS wind_luminosity_error_erg_s, -- [erg/s] Error of the wind luminosity
        _wind['low'] AS wind_luminosity_low_erg_s, -- [erg/s] 16% point of the wind luminosity
        _wind['high'] AS wind_luminosity_high_erg_s, -- [erg/s] 84% point of the wind luminosity
        _thickness['value'] AS wall_thickness_pc, -- [pc] Thickness of the wall at half its height
        _error(_thickness) AS wall_thickness_error_pc, -- [pc] Error of the thickness
        _thickness['low'] AS wall_thickness_low_pc, -- [pc] 16% point of the thickness
        _thickness['high'] AS wall_thickness_high_pc, -- [pc] 84% point of the thickness
        _column['value'] AS wall_column_cm2, -- [cm-2] HI column density straight through the wall: the swept atoms over the sphere's area
        _error(_column) AS wall_column_error_cm2, -- [cm-2] Error of the wall's column density
        _column['low'] AS wall_column_low_cm2, -- [cm-2] 16% point of the wall's column density
        _column['high'] AS wall_column_high_cm2, -- [cm-2] 84% point of the wall's column density
        _missing_thin['value'] AS missing_mass_thin_msun, -- [solMass] Missing HI mass if the gas is optically thin; no helium
        _error(_missing_thin) AS missing_mass_thin_error_msun, -- [solMass] Error of the thin missing mass
        _missing_thin['low'] AS missing_mass_thin_low_msun, -- [solMass] 16% point of the thin missing mass
        _missing_thin['high'] AS missing_mass_thin_high_msun, -- [solMass] 84% point of the thin missing mass
        _swept_thin['value'] AS swept_mass_thin_msun, -- [solMass] Swept HI mass if the gas is optically thin; no helium
        _error(_swept_thin) AS swept_mass_thin_error_msun, -- [solMass] Error of the thin swept mass
        _swept_thin['low'] AS swept_mass_thin_low_msun, -- [solMass] 16% point of the thin swept mass
        _swept_thin['high'] AS swept_mass_thin_high_msun, -- [solMass] 84% point of the thin swept mass
        _missing_cold['value'] AS missing_mass_corrected_msun, -- [solMass] Missing HI mass if all the gas is at spin_temperature_k; no helium
        _error(_missing_cold) AS missing_mass_corrected_error_msun, -- [solMass] Error of the corrected missing mass
        _missing_cold['low'] AS missing_mass_corrected_low_msun, -- [solMass] 16% point of the corrected missing mass
        _missing_cold['high'] AS missing_mass_corrected_high_msun, -- [solMass] 84% point of the corrected missing mass
        _swept_cold['value'] AS swept_mass_corrected_msun, -- [solMass] Swept HI mass if all the gas is at spin_temperature_k; no helium
        _error(_swept_cold) AS swept_mass_corrected_error_msun, -- [solMass] Error of the corrected swept mass
        _swept_cold['low'] AS swept_mass_corrected_low_msun, -- [solMass] 16% point of the corrected swept mass
        _swept_cold['high'] AS swept_mass_corrected_high_msun, -- [solMass] 84% point of the corrected swept mass
        helium_factor() * _swept['value'] AS swept_mass_with_helium_msun, -- [solMass] The swept mass times 1.36, for helium
        helium_factor() * _error(_swept) AS swept_mass_with_helium_error_msun, -- [solMass] Error of the swept mass with helium
        helium_factor() * _swept['low'] AS swept_mass_with_helium_low_msun, -- [solMass] 16% point of the swept mass with helium
        helium_factor() * _swept['high'] AS swept_mass_with_helium_high_msun, -- [solMass] 84% point of the swept mass with helium
        _has_no_cavity AS missing_mass_is_limit, -- The missing mass is an upper limit at 90%, since no cavity is detected
        _has_no_wall AS swept_mass_is_limit, -- The swept mass is an upper limit at 90%, since no wall is detected
        _has_no_wall AS wall_column_is_limit, -- The wall's column density is an upper limit
        _has_no_gas AS ambient_density_is_limit, -- The ambient density is an upper limit
        _is_stalled AS age_is_limit, -- The age is a lower limit, from dispersion_kms, since nothing shows expansion
        _has_no_wall AND NOT _is_stalled AS kinetic_energy_is_limit, -- The kinetic energy is an upper limit
        _has_no_gas OR _is_stalled
            AS explosion_energy_is_limit, -- The explosion energy is an upper limit: from dispersion_kms, or the density is one
        _has_no_gas OR _is_stalled AS wind_luminosity_is_limit, -- The wind luminosity is an upper limit, for the same reasons
        CASE WHEN spin_temperature_k IS NOT NULL THEN _spin['k'] END
            AS adopted_spin_temperature_k, -- [K] Spin temperature at which the masses allow for opacity
        _given_spin_k IS NOT NULL AND spin_temperature_k IS NOT NULL
            AS spin_temperature_is_given, -- That is the catalog's, to 20%; otherwise the intervals span cold and thin gas
        CASE WHEN _age_myr IS NULL THEN NULL WHEN _is_remnant THEN 'remnant' ELSE 'wind' END
            AS age_law, -- Law of the age: wind (0.6 R/v), or remnant (2/7 R/v) for a fast shell or a supernova remnant's
        CASE WHEN _density_cm3 IS NULL THEN NULL WHEN _dimensions = 2 THEN 'cylinder' ELSE 'sphere' END
            AS cavity_shape, -- Volume of the density: sphere, or cylinder through the gas layer of another galaxy
        _layer_pc AS layer_thickness_pc, -- [pc] Thickness of the gas layer, in another galaxy: as given, or else 350
        CASE WHEN _kpc >= 40 THEN coalesce(_disc['inclination_deg'], 0) END
            AS inclination_deg, -- [deg] Inclination of that layer: as given, or else 0, which is face on
        coalesce(_radius_pc > 2000 OR _age_myr > 300, false)
            AS is_implausible, -- No shell is so large or old: the radius is over 2 kpc, or the age over 300 Myr
        _is_of_0_1_0
            AS masses_are_too_low -- Measured by hishells 0.1.0, whose masses, densities and energies are about half the truth
    FROM _qualified;

-- Each row of a table of candidates that also has distance_kpc and distance_error_kpc, with the physics of `shells`
-- at that distance. An error that is NULL adds nothing.
CREATE MACRO with_physics(candidates_at_distances) AS TABLE
    WITH _at_distances AS (
        SELECT *, CASE WHEN distance_kpc > 0 THEN distance_kpc END AS _kpc,
            _kpc - abs(distance_error_kpc) AS _low_kpc, _kpc + abs(distance_error_kpc) AS _high_kpc,
            NULL::DOUBLE AS _nearest_kpc, NULL::DOUBLE AS _furthest_kpc, NULL::VARCHAR AS _object_kind
        FROM query_table(candidates_at_distances)
    )
    SELECT * FROM _with_physics('_at_distances');
