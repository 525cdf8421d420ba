import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.util.Enumeration;
import java.util.zip.CRC32;
import java.util.zip.CheckedInputStream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * CheckJars DIR names and deletes each jar below DIR that does not read whole. The cache
 * then no longer resolves, so the next attempt asks the repository again.
 *
 * <p>Janino compiles this, and knows neither generics nor lambdas.
 */
public class CheckJars {
  public static void main(String[] args) throws IOException {
    check(new File(args[0]));
  }

  static void check(File file) throws IOException {
    if (file.isDirectory()) {
      for (File child : file.listFiles()) {
        check(child);
      }
    } else if (file.getName().endsWith(".jar")) {
      try {
        read(file);
      } catch (IOException e) {
        System.out.println("damaged " + file.getName() + " (" + e.getMessage() + ")");
        Files.delete(file.toPath());
      }
    }
  }

  static void read(File file) throws IOException {
    byte[] buffer = new byte[1 << 16];
    ZipFile jar = new ZipFile(file);
    try {
      for (Enumeration entries = jar.entries(); entries.hasMoreElements(); ) {
        ZipEntry entry = (ZipEntry) entries.nextElement();
        CRC32 sum = new CRC32();
        InputStream in = new CheckedInputStream(jar.getInputStream(entry), sum);
        while (in.read(buffer) >= 0) {}
        in.close();
        if (sum.getValue() != entry.getCrc()) {
          throw new IOException("wrong checksum of " + entry.getName());
        }
      }
    } finally {
      jar.close();
    }
  }
}
