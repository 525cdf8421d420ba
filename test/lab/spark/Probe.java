import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/**
 * Probe RESOURCE... prints each resource as the driver and an executor read it from their class
 * paths, and spark.probe.echo in hexadecimal. With spark.probe.hold it then runs until it is killed.
 */
public class Probe {
  static String read(String who, String name) throws Exception {
    try (var in = Thread.currentThread().getContextClassLoader().getResourceAsStream(name)) {
      return who + " read " + (in == null ? "no " + name : new String(in.readAllBytes(), StandardCharsets.UTF_8));
    }
  }

  public static void main(String[] names) throws Exception {
    var conf = new SparkConf().setAppName("probe");
    System.out.println("echo " + HexFormat.of().formatHex(conf.get("spark.probe.echo", "").getBytes(StandardCharsets.UTF_8)) + ".");
    for (var name : names) {
      System.out.println(read("driver", name));
    }
    try (var spark = new JavaSparkContext(conf)) {
      spark.parallelize(List.of(names), 1).map(name -> read("executor", name)).collect().forEach(System.out::println);
      if (conf.getBoolean("spark.probe.hold", false)) {
        Thread.sleep(Long.MAX_VALUE);
      }
    }
  }
}
