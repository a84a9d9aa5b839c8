-- A hand-off whose receipts are not believed yet: the plugin may have been emptied after it took a
-- message and before it took the receipt. An opening note goes in ahead of the messages and waits
-- there. A closing note follows the receipts and comes straight back. If the closing note is heard
-- first and the opening note after it, the plugin kept all that lay between them.
CREATE TABLE hand_off (
    receipt_id bigint PRIMARY KEY,
    last_receipt_ms bigint NOT NULL,
    closing_came_first boolean -- null until either note is heard
) WITH (autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

-- Takes notes in the order in which they came. Hearing one twice changes nothing.
CREATE FUNCTION hear_notes(receipt_ids bigint[], closings bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. cardinality(receipt_ids) LOOP
        IF closings[i] = 0 THEN
            DELETE FROM hand_off WHERE receipt_id = receipt_ids[i] AND closing_came_first;
        END IF;
        UPDATE hand_off SET closing_came_first = closings[i] <> 0
        WHERE receipt_id = receipt_ids[i] AND closing_came_first IS NULL;
    END LOOP;
END $$;
