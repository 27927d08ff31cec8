-- Each of these returns NULL when it fails; solid._checked then raises the error, without a Python traceback.

CREATE FUNCTION solid._failure() RETURNS jsonb
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE AS $$
from solid_pg import plpython
return plpython.failure()
$$;
COMMENT ON FUNCTION solid._failure IS 'The error that Python kept.';

CREATE FUNCTION solid._raise() RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    failure jsonb := solid._failure();
    code text := COALESCE(failure ->> 'sqlstate', '22004');
    message text := COALESCE(failure ->> 'message', 'an internal function of solid_pg was given NULL');
    hint text := COALESCE(failure ->> 'hint', 'Nothing was changed.');
BEGIN
    IF failure ? 'detail' THEN
        RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint, DETAIL = failure ->> 'detail';
    END IF;
    RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
END
$$;
COMMENT ON FUNCTION solid._raise IS 'Raises the error that Python kept.';

CREATE FUNCTION solid._checked(result anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF result IS NULL THEN
        PERFORM solid._raise();
    END IF;
    RETURN result;
END
$$;
COMMENT ON FUNCTION solid._checked IS 'Passes on a result from Python, or raises its error.';

CREATE FUNCTION solid._python(job text, arguments jsonb, caller_path text) RETURNS jsonb
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
from solid_pg import plpython
return plpython.call(plpy, job, arguments, caller_path)
$$;
COMMENT ON FUNCTION solid._python IS 'Runs a job with the rights of its caller.';

CREATE FUNCTION solid._call(job text, arguments jsonb) RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN solid._checked(solid._python(job, arguments, current_setting('search_path')));
COMMENT ON FUNCTION solid._call IS 'Runs a job, and raises its error.';

-- These two take no arguments and run only what Python has set aside for them after checking the user's rights.
CREATE FUNCTION solid._elevated() RETURNS void
LANGUAGE plpython3u VOLATILE PARALLEL UNSAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
from solid_pg import plpython
plpython.run_pending()
$$;
COMMENT ON FUNCTION solid._elevated IS 'Writes the catalog and the generated objects.';

CREATE FUNCTION solid._elevated_read() RETURNS void
LANGUAGE plpython3u STABLE PARALLEL UNSAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
from solid_pg import plpython
plpython.run_pending()
$$;
COMMENT ON FUNCTION solid._elevated_read IS 'Reads the catalog.';

CREATE FUNCTION solid._versions() RETURNS jsonb
LANGUAGE plpython3u STABLE PARALLEL UNSAFE AS $$
from solid_pg import plpython
return plpython.versions()
$$;
COMMENT ON FUNCTION solid._versions IS 'The versions of Python and its packages.';
