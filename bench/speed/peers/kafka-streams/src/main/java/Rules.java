import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.util.*;
import java.util.regex.Pattern;

/** The job with no Kafka: verify an atom, apply the gap rule. */
final class Rules {
    static final ObjectMapper JSON = new ObjectMapper()
        .setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
        .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    private static final int MAX_GAP = 8;
    private static final HexFormat HEX = HexFormat.of();
    private static final Pattern PADDING = Pattern.compile("\\A\\p{IsWhite_Space}+|\\p{IsWhite_Space}+\\z");
    private static final Comparator<String> BY_CODE_POINT = Comparator.comparing(s -> s.getBytes(UTF_8), Arrays::compareUnsigned);

    record Op(String kind, long offset, String content) {}
    record Provenance(String principal, String persona, String agentRunId, String toolCallId,
                      String traceId, String transcriptRef, String timestamp) {}
    record Signature(byte[] principalKey, byte[] principalSig, byte[] personaKey, byte[] personaSig) {}
    record Atom(String id, List<Op> ops, List<String> parents, Provenance provenance, Signature signature, String inverseOf) {}
    record Entry(String type, String agentRunId, String transcriptRef, int seq, long transcriptEventIndex,
                 List<String> atomIds, String goalDescription) {}
    record Observation(long index, String atom, String call, String hint) {}
    record Span(String transcriptRef, long startEventIndex, long endEventIndex) {}
    record Intent(String id, List<String> atoms, String goalDescription, Span originTranscriptSpan, double confidence) {}

    /** The atom in these bytes, or null if it is malformed or forged. */
    static Atom verified(byte[] data) {
        try {
            Atom atom = JSON.readValue(data, Atom.class);
            byte[] id = digest(atom);
            return HEX.formatHex(id).equals(atom.id) && Signatures.bothSigned(atom.signature, id) ? atom : null;
        } catch (IOException | GeneralSecurityException | RuntimeException malformed) {
            return null;
        }
    }

    private static byte[] digest(Atom atom) {
        Provenance p = atom.provenance;
        Body body = new Body().raw("FATM\1").number(atom.ops.size(), 4);
        for (Op op : atom.ops) body.number(op.kind.equals("delete") ? 1 : 0, 1).number(op.offset, 8).text(op.content);
        body.number(atom.parents.size(), 4);
        atom.parents.forEach(body::id);
        body.text(p.principal).text(p.persona).text(p.agentRunId).number(p.toolCallId == null ? 0 : 1, 1);
        if (p.toolCallId != null) body.text(p.toolCallId);
        body.text(p.traceId).text(p.transcriptRef).text(p.timestamp).number(atom.inverseOf == null ? 0 : 1, 1);
        if (atom.inverseOf != null) body.id(atom.inverseOf);
        return body.sha256();
    }

    static List<Intent> intents(String ref, String run, List<Observation> all) {
        all.sort(Comparator.comparingLong(Observation::index).thenComparing(Observation::atom));
        List<Intent> intents = new ArrayList<>();
        for (int start = 0, end = 1; end <= all.size(); end++) {
            if (end == all.size() || all.get(end).index - all.get(end - 1).index > MAX_GAP) {
                intents.add(intent(ref, run, all.subList(start, end)));
                start = end;
            }
        }
        return intents;
    }

    private static Intent intent(String ref, String run, List<Observation> group) {
        long start = group.get(0).index, end = group.get(group.size() - 1).index;
        Set<String> hints = new TreeSet<>(BY_CODE_POINT), calls = new HashSet<>();
        for (Observation o : group) {
            if (o.hint != null) hints.add(PADDING.matcher(o.hint).replaceAll(""));
            if (o.call != null) calls.add(o.call);
        }
        hints.remove("");
        String subject = calls.size() == 1 ? "tool call " + calls.iterator().next() : "agent run " + run;
        String goal = hints.isEmpty() ? subject + " in " + ref + " events " + start + ".." + end : String.join("; ", hints);
        List<String> atoms = group.stream().map(Observation::atom).toList();
        Body body = new Body().raw("FINT").raw(ref).number(start, 8).number(end, 8).raw(goal);
        atoms.forEach(body::id);
        return new Intent(HEX.formatHex(body.sha256()), atoms, goal, new Span(ref, start, end), 0.75);
    }

    /** Harn's little-endian layout. */
    private static final class Body {
        private final ByteArrayOutputStream out = new ByteArrayOutputStream(1024);

        Body number(long value, int bytes) {
            for (int i = 0; i < bytes; i++) out.write((int) (value >>> 8 * i));
            return this;
        }

        Body raw(String value) {
            out.writeBytes(value.getBytes(UTF_8));
            return this;
        }

        Body text(String value) {
            byte[] data = value.getBytes(UTF_8);
            number(data.length, 4).out.writeBytes(data);
            return this;
        }

        void id(String hex) {
            out.writeBytes(HEX.parseHex(hex));
        }

        byte[] sha256() {
            try {
                return java.security.MessageDigest.getInstance("SHA-256").digest(out.toByteArray());
            } catch (java.security.NoSuchAlgorithmException impossible) {
                throw new AssertionError(impossible);
            }
        }
    }
}
