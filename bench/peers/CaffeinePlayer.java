import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Scanner;

/** Caffeine, with the options and rounds of bench/local.c. Each key arrives as bytes. */
public final class CaffeinePlayer extends Thread
{
    private static final int BLOCK_SIZE = 32768;
    private static final VarHandle WORD =
        MethodHandles.byteArrayViewVarHandle(int[].class, ByteOrder.nativeOrder());

    private static Cache<String, byte[]> cache;
    private static byte[] requests;
    private static long nextBlock;

    private final byte[] scratch = new byte[1 << 20];
    private long block, stride, deadline, gets, misses;

    @SuppressWarnings("deprecation") // The fastest way from bytes to a String.
    private void play(byte[] blocks, long index)
    {
        int at = (int)(index % (blocks.length / BLOCK_SIZE)) * BLOCK_SIZE;
        int count = (int)WORD.get(blocks, at);
        at += 4;
        for (int i = 0; i < count; i++) {
            int id = (int)WORD.get(blocks, at), sizes = (int)WORD.get(blocks, at + 4);
            String key = new String(blocks, 0, at + 8, sizes & 255);
            byte[] value = cache.getIfPresent(key);
            if (value != null) {
                System.arraycopy(value, 0, scratch, 0, value.length);
                if (value.length != sizes >> 8 || (int)WORD.get(scratch, 0) != id)
                    fail("a wrong value for key " + id);
            } else {
                WORD.set(scratch, 0, id);
                cache.put(key, Arrays.copyOf(scratch, sizes >> 8));
                misses++;
            }
            at += 8 + ((sizes & 255) + 3 & ~3);
        }
        gets += count;
    }

    @Override public void run()
    {
        for (; gets == 0 || System.nanoTime() < deadline; block += stride)
            play(requests, block);
    }

    private static void fail(String reason)
    {
        System.err.println(reason);
        System.exit(1);
    }

    private static String time(int threads, double seconds, boolean allHit)
        throws InterruptedException
    {
        var runners = new CaffeinePlayer[threads];
        Arrays.setAll(runners, i -> new CaffeinePlayer());
        long start = System.nanoTime();
        for (var runner : runners) {
            runner.block = nextBlock++;
            runner.stride = threads;
            runner.deadline = start + (long)(seconds * 1e9);
            runner.start();
        }
        double gets = 0, misses = 0;
        for (var runner : runners) {
            runner.join();
            gets += runner.gets;
            misses += runner.misses;
            nextBlock = Math.max(nextBlock, runner.block);
        }
        double rate = gets * 1e9 / (System.nanoTime() - start);
        if (allHit && misses > 0)
            fail("a get missed, where all should hit");
        cache.cleanUp(); // Or it would run during the next player's round.
        return "rate=" + rate + " hits=" + (1 - misses / gets);
    }

    public static void main(String[] arguments) throws IOException, InterruptedException
    {
        Map<String, String> options = new HashMap<>();
        for (String argument : arguments)
            options.put(argument.split("=", 2)[0], argument.split("=", 2)[1]);
        long capacity = Long.parseLong(options.get("capacity"));
        boolean allHit = !options.get("keys").isEmpty();
        cache = Caffeine.newBuilder().maximumSize(capacity).build();
        requests = Files.readAllBytes(Path.of(options.get("requests")));

        var filler = new CaffeinePlayer();
        if (allHit) {
            byte[] keys = Files.readAllBytes(Path.of(options.get("keys")));
            for (int i = 0; i < keys.length / BLOCK_SIZE; i++)
                filler.play(keys, i);
        }
        while (!allHit && filler.gets < 6 * capacity)
            filler.play(requests, nextBlock++);
        System.gc();
        for (int i = 0; i < 4; i++) // For the compiler.
            time(1, 0.2, allHit);

        System.out.println();
        for (var input = new Scanner(System.in); input.hasNext();) {
            int threads = input.next().equals("two") ? 2 : 1;
            System.out.println(time(threads, Double.parseDouble(input.next()), allHit));
        }
    }
}
