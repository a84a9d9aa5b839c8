-- What applications call and read. They write only to the outbox and delete unclaimed rows, so
-- the daemon never has to wait for them.

-- Rounded up. A double holds these microseconds exactly, and is much cheaper than a numeric.
CREATE FUNCTION epoch_ms(moment timestamptz) RETURNS bigint
LANGUAGE sql STABLE
RETURN ceil(round(date_part('epoch', moment) * 1000000) / 1000);

CREATE FUNCTION route_id(route_name text) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
DECLARE
    found_id integer;
BEGIN
    SELECT id INTO found_id FROM route WHERE name = lower(route_name) AND state <> 'retired';
    IF NOT FOUND THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown route %L', route_name),
            HINT = 'Run delayd, or delayctl migrate, with the route in the file.';
    END IF;
    RETURN found_id;
END $$;

CREATE FUNCTION checked_due_ms(due_at timestamptz) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    IF due_at IS NULL OR NOT isfinite(due_at) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'due_at must be a finite time';
    END IF;
    IF epoch_ms(due_at) - epoch_ms(clock_timestamp())
            > (SELECT max_delay_ms FROM installation WHERE only_row) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'due_at is further away than max_delay';
    END IF;
    RETURN greatest(epoch_ms(due_at), 0);
END $$;

CREATE FUNCTION checked_key(key text) RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF key IS NULL OR octet_length(convert_to(key, 'UTF8')) NOT BETWEEN 1 AND 255 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'key must be 1 to 255 bytes';
    END IF;
    RETURN convert_to(key, 'UTF8');
END $$;

CREATE FUNCTION is_small_object(value jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN jsonb_typeof(value) = 'object' AND octet_length(value::text) <= 131072;

CREATE FUNCTION is_superseded(of_id bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM superseded WHERE id = of_id);
END $$;

-- Deletes a key's unclaimed messages and, given `new_due_ms`, puts them in the outbox again.
-- True if there was one and none is being sent.
CREATE FUNCTION take_back(of_route integer, of_key bytea, new_due_ms bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    earlier record;
    put_back bigint[] := '{}';
    taken boolean := false;
    any_claimed boolean;
    any_unclaimed boolean;
BEGIN
    -- While a DELETE waits for a row, the daemon or another caller may move the message from either
    -- table to the other. Only one snapshot of both can show that nothing is left.
    LOOP
        SELECT bool_or(claimed), bool_or(NOT claimed) INTO any_claimed, any_unclaimed FROM (
            SELECT claimed FROM message WHERE key = of_key AND route + 0 = of_route
            UNION ALL
            SELECT false FROM outbox WHERE key = of_key AND route + 0 = of_route
                AND action NOT IN ('done', 'remember') AND seq <> ALL (put_back)) remaining;
        EXIT WHEN any_unclaimed IS NOT true;
        FOR earlier IN
            WITH stored AS (
                DELETE FROM message WHERE key = of_key AND route + 0 = of_route AND NOT claimed
                RETURNING id AS origin, received_ms, coalesce(first_id, id) AS first_id, recheck_ms,
                    'restore'::text AS action, routing_key, properties,
                    NULL::jsonb AS json_headers, NULL::jsonb AS json_properties, body
            ), waiting AS (
                DELETE FROM outbox WHERE key = of_key AND route + 0 = of_route
                    AND action NOT IN ('done', 'remember') AND seq <> ALL (put_back)
                RETURNING coalesce(origin, -seq), received_ms, first_id, recheck_ms, action,
                    routing_key, properties, json_headers, json_properties, body
            )
            SELECT * FROM stored UNION ALL SELECT * FROM waiting
        LOOP
            CONTINUE WHEN is_superseded(earlier.origin);
            taken := true;
            CONTINUE WHEN new_due_ms IS NULL;
            INSERT INTO outbox (due_ms, received_ms, first_id, recheck_ms, origin, route, action,
                                key, routing_key, properties, json_headers, json_properties, body)
            VALUES (new_due_ms, earlier.received_ms, earlier.first_id, earlier.recheck_ms,
                    earlier.origin, of_route, earlier.action, of_key, earlier.routing_key,
                    earlier.properties, earlier.json_headers, earlier.json_properties, earlier.body)
            RETURNING put_back || seq INTO put_back;
        END LOOP;
    END LOOP;
    RETURN taken AND any_claimed IS NOT true;
END $$;

CREATE FUNCTION cancel(route text, key text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    RETURN take_back(route_id(route), checked_key(key), NULL);
END $$;

CREATE FUNCTION reschedule(route text, key text, due_at timestamptz) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    RETURN take_back(route_id(route), checked_key(key), checked_due_ms(due_at));
END $$;

CREATE FUNCTION done(route text, key text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    taken boolean := take_back(route_id(route), checked_key(key), NULL);
    now_ms bigint := epoch_ms(clock_timestamp());
BEGIN
    INSERT INTO outbox (due_ms, received_ms, route, action, key, routing_key, body)
    VALUES (now_ms, now_ms, route_id(done.route), 'done', checked_key(done.key), '', '');
    RETURN taken;
END $$;

-- Whether `if-new` is to be ignored.
CREATE FUNCTION is_known(of_route integer, of_key bytea, now_ms bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM finished_key WHERE key = of_key AND route = of_route
                   AND expires_ms + 0 > now_ms)
        OR EXISTS (SELECT FROM message WHERE key = of_key AND route + 0 = of_route
                   AND NOT is_superseded(id))
        OR EXISTS (SELECT FROM outbox WHERE key = of_key AND route + 0 = of_route
                   AND NOT is_superseded(coalesce(origin, -seq)));
END $$;

-- Settles a new keyed message's order with what the outbox already has for its key, because the
-- daemon does not read transactions in the order of their commits. False if it is to be ignored.
CREATE FUNCTION make_way(of_route integer, of_key bytea, new_action text) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    IF new_action = 'if-new' THEN
        RETURN NOT is_known(of_route, of_key, epoch_ms(clock_timestamp()));
    ELSIF new_action <> 'replace' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('action must be replace, if-new, cancel or done, not %L', new_action);
    END IF;
    UPDATE outbox SET action = 'remember'
    WHERE key = of_key AND route + 0 = of_route AND action = 'done';
    PERFORM take_back(of_route, of_key, NULL);
    RETURN true;
END $$;

CREATE FUNCTION content_objection(routing_key bytea, body bytea, headers jsonb, properties jsonb)
RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN routing_key IS NULL OR octet_length(routing_key) > 255
        THEN 'routing_key must be 0 to 255 bytes'
    WHEN body IS NULL OR octet_length(body) > 134217728 THEN 'body must be 0 bytes to 128 MB'
    WHEN NOT is_small_object(headers) THEN 'headers must be a JSON object of up to 128 KB'
    WHEN NOT is_small_object(properties) THEN 'properties must be a JSON object of up to 128 KB'
    -- Consumers trust it, and delayd-user-id, because the broker has checked the login.
    WHEN properties ->> 'user_id' IS NOT NULL THEN 'user_id cannot be set from SQL'
    WHEN jsonb_typeof(headers -> 'x-delay-key') NOT IN ('string', 'number', 'null')
        THEN 'x-delay-key must be a string or a number' END;

-- This is called once for each row of a set-based statement, so a plain message takes one query.
CREATE FUNCTION schedule(route text, routing_key text, body bytea, due_at timestamptz,
                         headers jsonb DEFAULT NULL, properties jsonb DEFAULT NULL,
                         key text DEFAULT NULL, action text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    key_text text := coalesce(key, headers ->> 'x-delay-key');
    key_bytes bytea;
    key_action text := lower(trim(coalesce(action, headers ->> 'x-delay-action')));
    routing_bytes bytea := convert_to(routing_key, 'UTF8');
    objection text := content_objection(routing_bytes, body, headers, properties);
    now_ms bigint := epoch_ms(clock_timestamp());
    new_due_ms bigint := CASE WHEN isfinite(due_at) THEN greatest(epoch_ms(due_at), 0) END;
BEGIN
    IF key_text IS NULL AND key_action IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'action needs a key';
    ELSIF key_action = 'cancel' THEN
        PERFORM cancel(route, key_text);
        RETURN;
    ELSIF key_action = 'done' THEN
        PERFORM done(route, key_text);
        RETURN;
    ELSIF objection IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = objection;
    ELSIF key_text IS NOT NULL THEN
        key_bytes := checked_key(key_text);
        key_action := coalesce(key_action, 'replace');
        new_due_ms := checked_due_ms(due_at);
        IF NOT make_way(route_id(route), key_bytes, key_action) THEN
            RETURN;
        END IF;
    END IF;
    INSERT INTO outbox (due_ms, received_ms, route, action, key, routing_key, json_headers,
                        json_properties, body)
    SELECT new_due_ms, now_ms, r.id, key_action, key_bytes, routing_bytes, headers,
           schedule.properties, schedule.body
    FROM route r, installation i
    WHERE r.name = lower(schedule.route) AND r.state <> 'retired'
        AND new_due_ms - now_ms <= i.max_delay_ms;
    IF NOT FOUND THEN
        PERFORM route_id(route), checked_due_ms(due_at);
        RAISE invalid_parameter_value USING MESSAGE = 'due_at is further away than max_delay';
    END IF;
END $$;

CREATE FUNCTION schedule(route text, routing_key text, body text, due_at timestamptz,
                         headers jsonb DEFAULT NULL, properties jsonb DEFAULT NULL,
                         key text DEFAULT NULL, action text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM schedule(route, routing_key, convert_to(body, 'UTF8'), due_at, headers, properties,
                     key, action);
END $$;

CREATE FUNCTION first_time(consumer text, id text, fingerprint text DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
DECLARE
    now_ms bigint := epoch_ms(clock_timestamp());
BEGIN
    IF consumer IS NULL OR id IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'consumer and id must not be null';
    END IF;
    INSERT INTO seen
    SELECT now_ms + dedupe_memory_ms,
           sha256(convert_to(ARRAY[consumer, id, fingerprint]::text, 'UTF8'))
    FROM installation
    ON CONFLICT (digest) DO UPDATE SET expires_ms = excluded.expires_ms
    WHERE seen.expires_ms <= now_ms;
    RETURN FOUND;
END $$;

CREATE VIEW pending AS
SELECT r.name AS route, i.tag || '-' || to_hex(m.id) AS id, m.place,
       to_timestamp(m.due_ms / 1000.0) AS due_at,
       to_timestamp(m.received_ms / 1000.0) AS received_at,
       m.key, m.routing_key, m.properties, m.body, m.attempts
FROM (
    SELECT route, coalesce(first_id, id) AS id, 'store'::text AS place, due_ms, received_ms, key,
           routing_key, properties, body, attempts
    FROM message
    WHERE id NOT IN (SELECT id FROM superseded)
    UNION ALL
    SELECT route, coalesce(first_id, id), 'plugin', due_ms, received_ms, NULL, routing_key,
           properties, body, 0
    FROM fed
    UNION ALL
    SELECT route, id, 'group', due_ms, received_ms, NULL, routing_key, properties, body, 0
    FROM member
    UNION ALL
    SELECT route, first_id, 'outbox', due_ms, received_ms, key, routing_key, properties, body, 0
    FROM outbox
    WHERE (action IS NULL OR action NOT IN ('done', 'remember'))
        AND coalesce(origin, -seq) NOT IN (SELECT id FROM superseded)
) m
JOIN route r ON r.id = m.route
CROSS JOIN installation i;

CREATE VIEW failed AS
SELECT r.name AS route, i.tag || '-' || to_hex(coalesce(f.first_id, f.id)) AS id, f.reason,
       f.failed_at, to_timestamp(f.due_ms / 1000.0) AS due_at,
       to_timestamp(f.received_ms / 1000.0) AS received_at, f.key, f.routing_key, f.properties,
       f.body, f.attempts
FROM failure f
LEFT JOIN route r ON r.id = f.route
CROSS JOIN installation i;
