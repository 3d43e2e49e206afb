import com.amazon.corretto.crypto.provider.AmazonCorrettoCryptoProvider;
import com.sun.jna.Native;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.Provider;
import java.security.PublicKey;
import java.security.Signature;
import java.security.spec.X509EncodedKeySpec;
import java.util.HexFormat;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Checks signatures with Sealstream's key tables if KEY_TABLES names that library, or else with Corretto's provider. */
final class Signatures {
    private static final String LIBRARY = System.getenv("KEY_TABLES");

    static boolean bothSigned(Rules.Signature s, byte[] id) throws GeneralSecurityException {
        if (s.principalKey().length != 32 || s.personaKey().length != 32) return false;
        if (s.principalSig().length != 64 || s.personaSig().length != 64) return false;
        if (LIBRARY != null) return Tables.bothSigned(s, id);
        return Corretto.signed(s.principalKey(), s.principalSig(), id) && Corretto.signed(s.personaKey(), s.personaSig(), id);
    }

    /** Every key gets a table and keeps it, which suits the race's few keys. */
    private static final class Tables {
        private static final Map<ByteBuffer, Long> ADDRESSES = new ConcurrentHashMap<>();

        static {
            Native.register(Tables.class, LIBRARY);
        }

        static native long table_new(byte[] key);

        static native void tables_accept(byte[] claims, byte[] verdicts, long count);

        static boolean bothSigned(Rules.Signature s, byte[] id) {
            var claims = ByteBuffer.allocate(2 * (8 + 32 + 64)).order(ByteOrder.nativeOrder());
            claims.putLong(addressOf(s.principalKey())).put(id).put(s.principalSig());
            claims.putLong(addressOf(s.personaKey())).put(id).put(s.personaSig());
            byte[] verdicts = new byte[2];
            tables_accept(claims.array(), verdicts, 2);
            return verdicts[0] == 1 && verdicts[1] == 1;
        }

        private static long addressOf(byte[] key) {
            return ADDRESSES.computeIfAbsent(ByteBuffer.wrap(key), bytes -> table_new(key));
        }
    }

    /** About twice as fast as Bouncy Castle. */
    private static final class Corretto {
        private static final Map<ByteBuffer, PublicKey> KEYS = new ConcurrentHashMap<>();
        private static final String X509_HEAD = "302a300506032b6570032100";
        private static final Provider PROVIDER;

        static {
            System.setProperty("com.amazon.corretto.crypto.provider.registerEdKeyFactory", "true");
            PROVIDER = AmazonCorrettoCryptoProvider.INSTANCE;
        }

        static boolean signed(byte[] key, byte[] signature, byte[] id) throws GeneralSecurityException {
            PublicKey known = KEYS.get(ByteBuffer.wrap(key));
            if (known == null) {
                var hex = HexFormat.of();
                var encoded = new X509EncodedKeySpec(hex.parseHex(X509_HEAD + hex.formatHex(key)));
                known = KeyFactory.getInstance("Ed25519", PROVIDER).generatePublic(encoded);
                KEYS.put(ByteBuffer.wrap(key), known);
            }
            var verifier = Signature.getInstance("Ed25519", PROVIDER);
            verifier.initVerify(known);
            verifier.update(id);
            return verifier.verify(signature);
        }
    }
}
